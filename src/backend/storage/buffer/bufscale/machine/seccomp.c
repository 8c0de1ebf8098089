/*-------------------------------------------------------------------------
 *
 * seccomp.c
 *	  Finds out whether a system call would kill the server.
 *
 * A seccomp filter may answer a call that it does not allow by killing the
 * caller.  That is what systemd's SystemCallFilter does by default, and a filter
 * that was written for stock need not allow our calls.
 *
 * Copyright (c) 2026, the bufscale contributors
 *
 * IDENTIFICATION
 *	  src/backend/storage/buffer/bufscale/machine/seccomp.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef __linux__
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include "storage/bufscale_machine.h"

/*
 * Would a filter kill us for the system calls that a function makes?  If there
 * is a filter, a child runs the function, whose result does not matter.  If we
 * cannot make a child, we assume the worst.
 */
bool
SeccompWouldKill(int (*calls) (void))
{
#ifdef __linux__
	pid_t		child;
	int			status;

	if (prctl(PR_GET_SECCOMP) <= 0)
		return false;

	if ((child = fork()) == 0)
	{
		/* Leave no core file. */
		(void) prctl(PR_SET_DUMPABLE, 0UL);
		(void) calls();
		_exit(0);
	}
	return child < 0 || waitpid(child, &status, 0) != child || status != 0;
#else
	return false;
#endif
}
