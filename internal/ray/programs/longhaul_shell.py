"""The shell that runs the script of a `job` step."""

import re
import shutil

# The script's $0. The shell begins its complaints with it, unlike a script that it calls.
NAME = "longhaul-job"
# Without a trap the shell would die at once, and the exit code of its command be lost.
AWAIT_COMMAND = "trap 'exit $(($? ? $? : 143))' TERM; "
MISUSE, NOT_EXECUTABLE, NOT_FOUND = 2, 126, 127


def shell_args(script: str) -> list[str]:
    """Runs a script as CI systems do: the first command that fails ends it."""
    bash = shutil.which("bash")
    shell = [bash, "--noprofile", "--norc", "-eo", "pipefail"] if bash else ["/bin/sh", "-e"]
    return [*shell, "-c", AWAIT_COMMAND + script, NAME]


def mistake(code: int, log: str) -> str:
    """Gives the complaint if the script does not parse, or names a file that is not there.

    The exit code alone may be the product's.
    """
    if code in (NOT_EXECUTABLE, NOT_FOUND):
        pattern = rf"^{NAME}: (.*)|^((?:ba)?sh: [^:]*: No such file or directory)"
    elif code == MISUSE:
        pattern = rf"^{NAME}: (?:-c: )?(.*[Ss]yntax error.*|.*unexpected EOF.*)"
        pattern += r"|^\S*python[\d.]*: (can't open file .*)"
    else:
        return ""
    found = re.findall(pattern, log, re.MULTILINE)
    return "".join(found[-1]) if found else ""
