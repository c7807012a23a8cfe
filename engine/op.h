#pragma once

#include <memory>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "engine/plugin_stamp.h"
#include "engine/tensor.h"

namespace yoke {

class Backward;
using Types = std::vector<TensorType>;

/// The ways in which an op's first output may share memory with its inputs. The planner takes each
/// only where it is safe, so a kernel must work both with and without the sharing.
struct Sharing {
  /// Inputs that the output may replace element by element, best first.
  std::vector<int> overwrites = {};
  /// The output is the inputs side by side, so they may be produced in place.
  bool gathers_inputs = false;
  /// If not negative, the output is the first input's channels from this one on.
  int64_t views_from_channel = -1;
};

/// Ops are told apart by name, so `require_unique_op` refuses one that two types were noted under.
bool note_op_type(std::string_view name, const std::type_info& type);
void require_unique_op(std::string_view name);

/// A node's operation, made from any struct with these members, of which only the first two are required:
///
///     static constexpr auto name = "shuffle";
///     Types infer(const Types& inputs) const;  // the output types; throws InputError on bad inputs
///     void gradient(Backward&) const;          // emits the nodes that differentiate this one
///     double flops(const Types& inputs, const Types& outputs) const;
///     Sharing sharing(const Types& inputs) const;
///     static constexpr bool is_effect = true;       // writes state, its first input, or meets other ranks
///     static constexpr bool is_cheap = true;        // costs little more to repeat than to read back
///     static constexpr bool stops_gradient = true;  // its outputs count as constants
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
  bool is_effect() const { return self_->is_effect(); }
  bool is_cheap() const { return self_->is_cheap(); }
  bool stops_gradient() const { return self_->stops_gradient(); }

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
    virtual bool is_effect() const = 0;
    virtual bool is_cheap() const = 0;
    virtual bool stops_gradient() const = 0;
  };

  template <class T>
  struct Holder final : Interface {
    T op;

    explicit Holder(T held) : op(std::move(held)) {}
    std::string_view name() const override { return T::name; }
    Types infer(const Types& inputs) const override { return op.infer(inputs); }
    void gradient(Backward& backward) const override {
      if constexpr (requires { op.gradient(backward); }) {
        op.gradient(backward);
      } else {
        refuse("the op {} has no gradient rule", T::name);
      }
    }
    double flops(const Types& inputs, const Types& outputs) const override {
      if constexpr (requires { op.flops(inputs, outputs); }) return op.flops(inputs, outputs);
      return 0;
    }
    Sharing sharing(const Types& inputs) const override {
      if constexpr (requires { op.sharing(inputs); }) return op.sharing(inputs);
      return {};
    }
    bool is_effect() const override {
      return requires {
        requires T::is_effect;
      };
    }
    bool is_cheap() const override {
      return requires {
        requires T::is_cheap;
      };
    }
    bool stops_gradient() const override {
      return requires {
        requires T::stops_gradient;
      };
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
/// Floating-point NHWC.
void require_feature_map(const TensorType& type);

}  // namespace yoke
