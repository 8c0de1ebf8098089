"""refuse.py ERRNO CALL[,CALL...] COMMAND...: run a command as a container would, without some
system calls. KILL in place of ERRNO kills the caller, as systemd would. The numbers are those of
x86-64, which is all that the guest emulates."""

import ctypes
import errno
import os
import struct
import sys

CALLS = {"mincore": 27, "madvise": 28, "sched_setaffinity": 203, "mbind": 237, "set_mempolicy": 238,
         "get_mempolicy": 239, "move_pages": 279, "getcpu": 309, "set_mempolicy_home_node": 450}
LOAD_NUMBER, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
FAIL, ALLOW, KILL = 0x00050000, 0x7fff0000, 0x80000000
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 38, 2


def prctl(*arguments):
    padded = map(ctypes.c_ulong, (*arguments, 0, 0, 0)[:5])
    if ctypes.CDLL(None, use_errno=True).prctl(*padded) != 0:
        sys.exit(f"prctl: {os.strerror(ctypes.get_errno())}")


def main(error, calls, *command):
    action = KILL if error == "KILL" else FAIL | getattr(errno, error)
    steps = [(LOAD_NUMBER, 0, 0, 0)]
    for call in calls.split(","):
        steps += [(JUMP_IF_EQUAL, 0, 1, CALLS[call]), (RETURN, 0, 0, action)]
    steps.append((RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.addressof(program))
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
