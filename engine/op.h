// An op is a plain struct: its settings, and the rules that give its output types and its gradient.
//
//     struct Double {
//       static constexpr auto name = "double";
//       Types infer(const Types& inputs) const { return inputs; }
//       void gradient(Backward& b) const { b.add(0, emit(Double{}, {b.output_grad()})); }
//     };
//     const Value y = emit(Double{}, {x});
//
// The arithmetic is in a kernel (engine/kernel.h).
#pragma once

#include <memory>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "engine/plugin_stamp.h"
#include "engine/tensor.h"
#include "engine/trait_checks.h"
#include "engine/traits.h"

namespace yoke {

class Backward;
using Types = std::vector<TensorType>;

/// The ways in which an op's first output may share memory with its inputs. The planner takes each
/// only where it is safe, so a kernel must work both with and without the sharing.
struct Sharing {
  /// Inputs that the output may replace element by element, best first.
  std::vector<int> overwrites = {};
  /// The output is the inputs side by side, so their producers may write straight into it.
  bool gathers_inputs = false;
  /// If not negative, the output is the first input's channels from this one on.
  int64_t views_from_channel = -1;
};

/// Ops are told apart by name. `require_unique_op` refuses a name that two different structs have noted.
bool note_op_type(std::string_view name, const std::type_info& type);
void require_unique_op(std::string_view name);

/// A node's operation, made from any struct with these members, of which only the first two are required:
///
///     static constexpr auto name = "shuffle";
///     Types infer(const Types& inputs) const;  // the output types; throws InputError on bad inputs
///     void gradient(Backward&) const;          // emits the nodes that differentiate this one
///     double flops(const Types& inputs, const Types& outputs) const;
///     Sharing sharing(const Types& inputs) const;
///     static constexpr bool is_cheap = true;   // recomputing it costs little more than reading it back
///     static constexpr OpTraits traits{.is_effect = true, .stops_gradient = true};
///
/// A misspelt member, or one of the wrong type, is a compile error (engine/trait_checks.h). An op with many
/// inputs also names their positions, in a nested `struct In`.
class Op {
 public:
  template <class T>
  // NOLINTNEXTLINE(google-explicit-constructor)
  Op(T op) : self_(std::make_shared<const Holder<T>>(std::move(op))) {
    [[maybe_unused]] static const bool is_noted = note_op_type(T::name, typeid(T));
  }

  std::string_view name() const { return self_->name(); }
  Types infer(const Types& inputs) const { return self_->infer(inputs); }
  void gradient(Backward& backward) const { self_->gradient(backward); }
  double flops(const Types& inputs, const Types& outputs) const { return self_->flops(inputs, outputs); }
  Sharing sharing(const Types& inputs) const { return self_->sharing(inputs); }
  bool is_effect() const { return self_->traits().is_effect; }
  bool is_cheap() const { return self_->is_cheap(); }
  bool stops_gradient() const { return self_->traits().stops_gradient; }

  template <class T>
  bool is() const {
    return name() == T::name;
  }
  template <class T>
  const T& as() const {
    ensure(is<T>(), "{} is not {}", name(), T::name);
    return static_cast<const Holder<T>&>(*self_).op;
  }

 private:
  struct Interface {
    virtual ~Interface() = default;
    virtual std::string_view name() const = 0;
    virtual Types infer(const Types&) const = 0;
    virtual void gradient(Backward&) const = 0;
    virtual double flops(const Types&, const Types&) const = 0;
    virtual Sharing sharing(const Types&) const = 0;
    virtual bool is_cheap() const = 0;
    virtual OpTraits traits() const = 0;
  };

  /// Members are detected by name alone, so one with the wrong signature fails to compile.
  template <class T>
  struct Holder final : Interface, CheckOpMembers<T> {
    T op;

    explicit Holder(T held) : op(std::move(held)) {}
    std::string_view name() const override { return T::name; }
    Types infer(const Types& inputs) const override { return op.infer(inputs); }
    void gradient(Backward& backward) const override {
      if constexpr (requires { &T::gradient; }) {
        op.gradient(backward);
      } else {
        refuse("the op {} has no gradient rule", T::name);
      }
    }
    double flops(const Types& inputs, const Types& outputs) const override {
      if constexpr (requires { &T::flops; }) return op.flops(inputs, outputs);
      return 0;
    }
    Sharing sharing(const Types& inputs) const override {
      if constexpr (requires { &T::sharing; }) return op.sharing(inputs);
      return {};
    }
    bool is_cheap() const override {
      if constexpr (requires { &T::is_cheap; }) return T::is_cheap;
      return false;
    }
    OpTraits traits() const override {
      if constexpr (requires { &T::traits; }) return T::traits;
      return {};
    }
  };

  std::shared_ptr<const Interface> self_;
};

// Checks for use in `infer`.
void require_inputs(const Types& inputs, size_t fewest, size_t most);
inline void require_inputs(const Types& inputs, size_t count) {
  require_inputs(inputs, count, count);
}
void require_type(const TensorType& actual, const TensorType& expected);
/// Requires floating-point values that have this axis.
void require_axis(const TensorType& type, int axis);
/// Requires floating-point NHWC.
void require_feature_map(const TensorType& type);

}  // namespace yoke
