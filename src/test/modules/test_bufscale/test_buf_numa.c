/*-------------------------------------------------------------------------
 *
 * test_buf_numa.c
 *	  Lays out imaginary pools on imaginary machines.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/test/modules/test_bufscale/test_buf_numa.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "funcapi.h"
#include "storage/bufscale_numa_internal.h"
#include "storage/bufscale_registry.h"
#include "utils/array.h"
#include "utils/tuplestore.h"

/*
 * Returns the partitions that a machine would get.  Its nodes are numbered 0,
 * 2, 4 and so on, since real numbers can have gaps too.
 */
PG_FUNCTION_INFO_V1(test_bufscale_numa_layout);
Datum
test_bufscale_numa_layout(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	int			nbuffers = PG_GETARG_INT32(1);
	ArrayType  *cpus = PG_GETARG_ARRAYTYPE_P(3);
	ArrayType  *rooms = PG_GETARG_ARRAYTYPE_P(4);
	int			nnodes = ArrayGetNItems(ARR_NDIM(cpus), ARR_DIMS(cpus));
	BufferNumaNode *nodes = palloc_array(BufferNumaNode, nnodes);
	BufferPartitionRegistry registry;

	if (ARR_HASNULL(cpus) || ARR_HASNULL(rooms) ||
		ArrayGetNItems(ARR_NDIM(rooms), ARR_DIMS(rooms)) != nnodes)
		elog(ERROR, "every node needs its CPUs and its room");

	for (int i = 0; i < nnodes; i++)
	{
		nodes[i].id = 2 * i;
		nodes[i].cpus = ((int32 *) ARR_DATA_PTR(cpus))[i];
		nodes[i].room = ((int64 *) ARR_DATA_PTR(rooms))[i];
	}
	BufferPartitionLayout(&registry, PG_GETARG_INT32(0), nbuffers, nnodes);
	(void) BufferNumaLayout(&registry, nbuffers, nodes, nnodes, PG_GETARG_INT64(2));

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < registry.count; i++)
	{
		const BufferPartition *part = &registry.partitions[i];
		Datum		values[] = {
			Int32GetDatum(part->first),
			Int32GetDatum(part->nbuffers),
			Int32GetDatum(part->node),
		};
		const bool	nulls[lengthof(values)] = {0};

		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
	}
	return (Datum) 0;
}

/* Returns the memory pages of a range of addresses, as a start and a size. */
PG_FUNCTION_INFO_V1(test_bufscale_numa_pages);
Datum
test_bufscale_numa_pages(PG_FUNCTION_ARGS)
{
	char	   *start = (char *) (uintptr_t) PG_GETARG_INT64(0);
	Size		size = BufferNumaWholePages(&start, PG_GETARG_INT64(1),
											PG_GETARG_INT64(2));
	Datum		values[] = {Int64GetDatum((uintptr_t) start), Int64GetDatum(size)};

	PG_RETURN_ARRAYTYPE_P(construct_array_builtin(values, 2, INT8OID));
}
