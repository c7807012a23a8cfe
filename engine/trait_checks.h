// Makes a misspelt optional member of an op or a kernel a compile error. engine/traits.h says why.
//
// The checks refuse:
// - an op's member that is one letter, or one swap of letters, away from `is_cheap` or `traits`;
// - a field of `traits` that is written as a member of its own, also with the usual misspellings;
// - the usual misspellings of the optional functions;
// - any unknown data member of a kernel that has no constructor.
//
// A name that is further off passes for a member of the op's own, and the engine ignores it.
#pragma once

#include <string_view>
#include <type_traits>

namespace yoke {

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)

/// Refuses a member of `T` with this name, unless a generated typo happens to be a real name.
#define YOKE_REFUSE(member) \
  static_assert(!requires { &T::member; } || is_optional_member(#member), \
                "the engine would ignore `" #member "`; engine/op.h and engine/kernel.h list what it knows");

/// The name is the four arguments joined. This refuses it with `letter` dropped, or swapped with `next`.
#define YOKE_SLIPS(head, letter, next, tail) YOKE_REFUSE(head##next##tail) YOKE_REFUSE(head##next##letter##tail)

/// Refuses every name that has one letter between `head` and `tail`.
#define YOKE_ANY_LETTER(head, tail) \
  YOKE_REFUSE(head##a##tail) YOKE_REFUSE(head##b##tail) YOKE_REFUSE(head##c##tail) \
  YOKE_REFUSE(head##d##tail) YOKE_REFUSE(head##e##tail) YOKE_REFUSE(head##f##tail) \
  YOKE_REFUSE(head##g##tail) YOKE_REFUSE(head##h##tail) YOKE_REFUSE(head##i##tail) \
  YOKE_REFUSE(head##j##tail) YOKE_REFUSE(head##k##tail) YOKE_REFUSE(head##l##tail) \
  YOKE_REFUSE(head##m##tail) YOKE_REFUSE(head##n##tail) YOKE_REFUSE(head##o##tail) \
  YOKE_REFUSE(head##p##tail) YOKE_REFUSE(head##q##tail) YOKE_REFUSE(head##r##tail) \
  YOKE_REFUSE(head##s##tail) YOKE_REFUSE(head##t##tail) YOKE_REFUSE(head##u##tail) \
  YOKE_REFUSE(head##v##tail) YOKE_REFUSE(head##w##tail) YOKE_REFUSE(head##x##tail) \
  YOKE_REFUSE(head##y##tail) YOKE_REFUSE(head##z##tail)

/// YOKE_SLIPS, and also any letter in place of `letter` or after it.
#define YOKE_TYPOS(head, letter, next, tail) \
  YOKE_SLIPS(head, letter, next, tail) YOKE_ANY_LETTER(head, next##tail) YOKE_ANY_LETTER(head##letter, next##tail)

constexpr bool is_optional_member(std::string_view name) {
  return name == "is_cheap" || name == "traits" || name == "accepts_slices";
}

template <class T>
struct CheckOpMembers {
  YOKE_TYPOS(, i, s, _cheap) YOKE_TYPOS(i, s, _, cheap) YOKE_TYPOS(is, _, c, heap)
  YOKE_TYPOS(is_, c, h, eap) YOKE_TYPOS(is_c, h, e, ap) YOKE_TYPOS(is_ch, e, a, p)
  YOKE_TYPOS(is_che, a, p, ) YOKE_TYPOS(is_chea, p, , )
  YOKE_ANY_LETTER(, is_cheap)
  YOKE_REFUSE(cheap) YOKE_REFUSE(isCheap) YOKE_REFUSE(IsCheap) YOKE_REFUSE(Is_cheap) YOKE_REFUSE(is_Cheap)

  YOKE_TYPOS(, t, r, aits) YOKE_TYPOS(t, r, a, its) YOKE_TYPOS(tr, a, i, ts) YOKE_TYPOS(tra, i, t, s)
  YOKE_TYPOS(trai, t, s, ) YOKE_TYPOS(trait, s, , )
  YOKE_ANY_LETTER(, traits) YOKE_REFUSE(Traits) YOKE_REFUSE(op_traits)

  YOKE_SLIPS(, i, s, _effect) YOKE_SLIPS(i, s, _, effect) YOKE_SLIPS(is, _, e, ffect)
  YOKE_SLIPS(is_, e, f, fect) YOKE_SLIPS(is_e, f, f, ect) YOKE_SLIPS(is_ef, f, e, ct)
  YOKE_SLIPS(is_eff, e, c, t) YOKE_SLIPS(is_effe, c, t, ) YOKE_SLIPS(is_effec, t, , )
  YOKE_REFUSE(is_effect) YOKE_REFUSE(is_effects) YOKE_REFUSE(is_affect) YOKE_REFUSE(is_efffect)
  YOKE_REFUSE(isEffect) YOKE_REFUSE(effect) YOKE_REFUSE(has_effect) YOKE_REFUSE(has_effects)
  YOKE_REFUSE(is_side_effect)

  YOKE_SLIPS(, s, t, ops_gradient) YOKE_SLIPS(s, t, o, ps_gradient) YOKE_SLIPS(st, o, p, s_gradient)
  YOKE_SLIPS(sto, p, s, _gradient) YOKE_SLIPS(stop, s, _, gradient) YOKE_SLIPS(stops, _, g, radient)
  YOKE_SLIPS(stops_, g, r, adient) YOKE_SLIPS(stops_g, r, a, dient) YOKE_SLIPS(stops_gr, a, d, ient)
  YOKE_SLIPS(stops_gra, d, i, ent) YOKE_SLIPS(stops_grad, i, e, nt) YOKE_SLIPS(stops_gradi, e, n, t)
  YOKE_SLIPS(stops_gradie, n, t, ) YOKE_SLIPS(stops_gradien, t, , )
  YOKE_REFUSE(stops_gradient) YOKE_REFUSE(stops_gradients) YOKE_REFUSE(stop_gradients)
  YOKE_REFUSE(stops_grad) YOKE_REFUSE(stop_grad) YOKE_REFUSE(stops_gradiant) YOKE_REFUSE(stopsGradient)

  YOKE_REFUSE(flop) YOKE_REFUSE(flopps) YOKE_REFUSE(FLOPs) YOKE_REFUSE(shareing) YOKE_REFUSE(sharring)
  YOKE_REFUSE(shareable) YOKE_REFUSE(shares) YOKE_REFUSE(sharings) YOKE_REFUSE(gradients)
  YOKE_REFUSE(gradiant) YOKE_REFUSE(gradeint)
};

template <class T>
struct CheckKernelMembers {
  YOKE_SLIPS(, a, c, cepts_slices) YOKE_SLIPS(a, c, c, epts_slices) YOKE_SLIPS(ac, c, e, pts_slices)
  YOKE_SLIPS(acc, e, p, ts_slices) YOKE_SLIPS(acce, p, t, s_slices) YOKE_SLIPS(accep, t, s, _slices)
  YOKE_SLIPS(accept, s, _, slices) YOKE_SLIPS(accepts, _, s, lices) YOKE_SLIPS(accepts_, s, l, ices)
  YOKE_SLIPS(accepts_s, l, i, ces) YOKE_SLIPS(accepts_sl, i, c, es) YOKE_SLIPS(accepts_sli, c, e, s)
  YOKE_SLIPS(accepts_slic, e, s, ) YOKE_SLIPS(accepts_slice, s, , )
  YOKE_REFUSE(accept_slice) YOKE_REFUSE(acceptsSlices) YOKE_REFUSE(trait) YOKE_REFUSE(triats)
  YOKE_REFUSE(Traits) YOKE_REFUSE(packed_operand) YOKE_REFUSE(workspace_is_slabs) YOKE_REFUSE(workspace)
  YOKE_REFUSE(workspace_byte) YOKE_REFUSE(workspace_size) YOKE_REFUSE(work_space_bytes)
  YOKE_REFUSE(use_tensor_cores) YOKE_REFUSE(uses_tensor_core) YOKE_REFUSE(runs_alone)
};

#undef YOKE_REFUSE
#undef YOKE_SLIPS
#undef YOKE_ANY_LETTER
#undef YOKE_TYPOS

// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

/// Converts to any type, so that it can stand for any member in an initialiser.
struct AnyMember {
  template <class Member>
  operator Member() const;  // NOLINT(google-explicit-constructor)
};

/// Whether the aggregate `K` has data besides `op` and `accepts_slices`.
template <class K>
constexpr bool has_unknown_data() {
  if constexpr (requires { requires std::is_member_pointer_v<decltype(&K::accepts_slices)>; }) {
    return requires {
      K{AnyMember{}, AnyMember{}, AnyMember{}};
    };
  } else {
    return requires {
      K{AnyMember{}, AnyMember{}};
    };
  }
}

}  // namespace yoke
