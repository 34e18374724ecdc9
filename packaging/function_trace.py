"""Finds which functions of an executable run, with a breakpoint at the start of each. For x86-64 Linux."""

import ctypes
import os
import signal
import subprocess
from collections import defaultdict
from pathlib import Path

TRACEME, PEEKTEXT, PEEKUSER, POKETEXT, POKEUSER, CONT, SETOPTIONS = 0, 1, 3, 4, 6, 7, 0x4200
# Follow fork, vfork, clone and exec, and kill what is left if this process ends.
OPTIONS = 0x2 | 0x4 | 0x8 | 0x10 | 0x100000
WAIT_FOR_THREADS = 0x40000000
INSTRUCTION_POINTER = 16 * 8
BREAKPOINT = 0xCC

ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes, ptrace.restype = [ctypes.c_ulong] * 4, ctypes.c_ulong


def read_elf(binary: Path, option: str) -> list[list[str]]:
    printed = subprocess.check_output(["readelf", "--wide", option, binary], text=True, env={**os.environ, "LC_ALL": "C"})
    return [line.split() for line in printed.splitlines()]


class FunctionTrace:
    """Runs `copy`, which is `binary` with the breakpoints written into it, so that every process of it has them."""

    def __init__(self, binary: Path, copy: Path, folder: Path, variables: dict[str, str]) -> None:
        self.copy, self.folder, self.variables = copy, folder, variables
        self.names: dict[int, list[str]] = defaultdict(list)
        for row in read_elf(binary, "--syms"):
            # V8's builtins are one block, which it copies.
            if row[3:4] == ["FUNC"] and row[6] != "UND" and not row[7].startswith("Builtins_"):
                self.names[int(row[1], 16)].append(row[7])
        code = next(row for row in read_elf(binary, "--segments") if row[:1] == ["LOAD"] and "E" in row)
        to_file = int(code[1], 16) - int(code[2], 16)
        content = bytearray(binary.read_bytes())
        self.first_bytes = {address: content[address + to_file] for address in self.names}
        for address in self.names:
            content[address + to_file] = BREAKPOINT
        copy.write_bytes(content)
        copy.chmod(0o700)

    def run(self, arguments: list[str], stdin: str = "") -> list[str]:
        """Runs one command to its end. Gives its functions by thread, each thread's in the order of their first use."""
        command = subprocess.Popen(
            [self.copy, *arguments],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: ptrace(TRACEME, 0, 0, 0),
        )
        command.stdin.write(stdin)
        command.stdin.close()
        _, status = os.waitpid(command.pid, 0)
        if not os.WIFSTOPPED(status):
            raise SystemExit("error: ordering functions needs ptrace, which this system refuses")
        ptrace(SETOPTIONS, command.pid, 0, OPTIONS)
        ptrace(CONT, command.pid, 0, 0)
        used, status = self.follow(command.pid)
        printed = command.stdout.read()
        if status != 0 or '"isError"' in printed:
            raise SystemExit(f"error: `toolhost {' '.join(arguments)}` failed while it was traced:\n{printed}")
        return [name for addresses in used.values() for address in addresses for name in self.names[address]]

    def follow(self, first: int) -> tuple[dict[int, list[int]], int]:
        """Waits for every thread to end. Gives the functions that each ran, and the exit status of `first`."""
        used: dict[int, list[int]] = defaultdict(list)
        bases: dict[int, int] = {}
        exit_status = 0
        while True:
            try:
                thread, status = os.waitpid(-1, WAIT_FOR_THREADS)
            except ChildProcessError:
                return used, exit_status
            if not os.WIFSTOPPED(status):
                exit_status = status if thread == first else exit_status
                continue
            cause, is_event = os.WSTOPSIG(status), status >> 16
            if is_event:
                # After an exec, the executable is at another address.
                bases.pop(thread, None)
            elif cause == signal.SIGTRAP:
                if thread not in bases:
                    bases[thread] = load_address(thread)
                used[thread] += self.remove_breakpoint(thread, bases[thread])
            ptrace(CONT, thread, 0, 0 if cause in (signal.SIGTRAP, signal.SIGSTOP) else cause)

    def remove_breakpoint(self, thread: int, base: int) -> list[int]:
        """Lets `thread` run the function at which it stopped, and gives that function, unless the thread was killed."""
        start = ptrace(PEEKUSER, thread, INSTRUCTION_POINTER, 0) - 1
        if start - base not in self.names:
            return []
        ptrace(POKETEXT, thread, start, ptrace(PEEKTEXT, thread, start, 0) & ~0xFF | self.first_bytes[start - base])
        ptrace(POKEUSER, thread, INSTRUCTION_POINTER, start)
        return [start - base]


def load_address(thread: int) -> int:
    """Where the executable starts, which is the page that holds its program headers. Zero if the thread was killed."""
    program_headers = 3
    words = memoryview(Path(f"/proc/{thread}/auxv").read_bytes()).cast("Q")
    return dict(zip(words[::2], words[1::2])).get(program_headers, 0) & ~0xFFF
