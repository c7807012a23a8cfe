"""A misspelt member of an op or a kernel does not compile. The arguments are the compiler's command."""

import re
import subprocess
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMPILER = sys.argv[1:] or ["c++"]

# A member of an op, and what the compiler's errors must say about it.
OP_MISTAKES = {
    "static constexpr bool is_cheep = true;": "ignore `is_cheep`",
    "static constexpr bool is_chep = true;": "ignore `is_chep`",
    "static constexpr bool is_cheapp = true;": "ignore `is_cheapp`",
    "static constexpr bool is_effect = true;": "ignore `is_effect`",
    "static constexpr bool is_efect = true;": "ignore `is_efect`",
    "static constexpr bool stop_gradient = true;": "ignore `stop_gradient`",
    "static constexpr OpTraits trait{.is_effect = true};": "ignore `trait`",
    "static constexpr OpTraits traits{.writes_state = true};": "error: .*writes_state",
    "Sharing shares(const Types&) const;": "ignore `shares`",
    "double flops(const Types&) const;": "error: .*(flops|too many arguments)",
}
KERNEL_MISTAKES = {
    "bool takes_any_slice = true;": "holds only `op` and `accepts_slices`",
    "static constexpr bool accept_slices = true;": "ignore `accept_slices`",
    "size_t workspace_size(const Node&) const;": "ignore `workspace_size`",
    "static constexpr KernelTraits traits{.packed_input = 1};": "error: .*packed_input",
}


class Traits(unittest.TestCase):
    def test_each_mistake_is_a_compile_error_that_names_it(self):
        source = '#include "engine/kernel.h"\nusing namespace yoke;\n'
        required = 'static constexpr auto name = "op"; Types infer(const Types&) const;'
        for i, member in enumerate(OP_MISTAKES):
            source += f"struct Op{i} {{ {required} {member} }};\nconst Op op{i} = Op{i}{{}};\n"
        source += f"struct Good {{ {required} }};\n"
        for i, member in enumerate(KERNEL_MISTAKES):
            source += f"template <class S> struct Kernel{i} {{ Good op; void run(const Launch&) const; {member} }};\n"
            source += f"const RegisterKernels<Kernel{i}> kernels{i};\n"
        command = [*COMPILER, "-std=c++20", f"-I{ROOT}", "-fsyntax-only", "-xc++", "-"]
        version = subprocess.run([*COMPILER, "--version"], capture_output=True, text=True, check=True).stdout
        if "clang" in version:
            command.append("-ferror-limit=0")
        result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
        self.assertNotEqual(result.returncode, 0)
        for member, message in (OP_MISTAKES | KERNEL_MISTAKES).items():
            self.assertTrue(re.search(message, result.stderr), f"nothing refused: {member}")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
