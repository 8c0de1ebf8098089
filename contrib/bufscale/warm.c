/*-------------------------------------------------------------------------
 *
 * warm.c
 *	  The functions that carry the list of pages to another server.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  contrib/bufscale/warm.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/bufscale_warm_internal.h"
#include "varatt.h"

PG_FUNCTION_INFO_V1(bufscale_page_list);
PG_FUNCTION_INFO_V1(bufscale_warm);

Datum
bufscale_page_list(PG_FUNCTION_ARGS)
{
	PageList   *list = PageListBegin();
	char	   *image;
	Size		size;
	bytea	   *result;

	while (PageListCollect(list))
		CHECK_FOR_INTERRUPTS();
	image = PageListFinish(list, &size);

	result = palloc(VARHDRSZ + size);
	SET_VARSIZE(result, VARHDRSZ + size);
	memcpy(VARDATA(result), image, size);
	pfree(image);
	PG_RETURN_BYTEA_P(result);
}

Datum
bufscale_warm(PG_FUNCTION_ARGS)
{
	bytea	   *given = PG_GETARG_BYTEA_PP(0);
	Size		size = VARSIZE_ANY_EXHDR(given);
	const char *problem;
	PageList   *list = PageListOpen(memcpy(palloc(size), VARDATA_ANY(given), size), size, &problem);
	Warming    *warming;
	int			warmed;

	if (list == NULL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot use this list of pages"),
				errdetail_internal("%s", problem),
				errhint("Pass what bufscale_page_list() returns on this cluster's primary or one of its standbys."));

	warming = WarmingBegin(list);
	PG_TRY();
	{
		while (WarmingStep(warming))
			CHECK_FOR_INTERRUPTS();
	}
	PG_FINALLY();
	{
		warmed = WarmingEnd(warming);
	}
	PG_END_TRY();
	PG_RETURN_INT64(warmed);
}
