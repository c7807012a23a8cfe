// The optional properties of ops and kernels, and the checks that make a misspelt one a compile error.
//
//     struct Count {
//       static constexpr auto name = "count";
//       static constexpr OpTraits traits{.is_effect = true};  // `.is_efect` does not compile
//       static constexpr bool is_cheap = true;                // nor does `is_cheep`
//     };
//
// The compiler checks every field of a designated initialiser, so each property that is rare or can change a
// result is a field of `traits`. The engine finds the other members by name. C++20 cannot list a struct's
// members, so engine/trait_checks.h looks for the likely misspellings of those names.
#pragma once

namespace yoke {

struct OpTraits {
  /// The op writes state, its first input, or communicates with other ranks. So no pass may drop, repeat or
  /// reorder it.
  bool is_effect = false;
  /// Autograd treats the op's outputs as constants.
  bool stops_gradient = false;
};

/// `Kernel` in engine/device.h describes these.
struct KernelTraits {
  int packed_operand = -1;
  bool workspace_is_slabs = false;
  bool runs_alone = false;
};

}  // namespace yoke
