#include "ops/conv/engine_choice.h"

#include <algorithm>

#include "engine/cuda/matrix_product.h"
#include "engine/io/log.h"
#include "ops/conv/cudnn_plan.h"
#include "ops/conv/engine_check.h"
#include "ops/conv/engine_timing.h"

namespace yoke {
namespace {

constexpr size_t tuned_candidates = 8;
/// A faulty engine fails for every layer and input size, so only the first few are named.
constexpr size_t most_reports = 3;

/// For channel counts such as a head's 255, cuDNN first copies the tensor into a padded one.
bool suits_cublas(const ConvShape& shape) {
  return shape.is_pointwise() && (shape.in_channels % 8 != 0 || shape.out_channels % 8 != 0);
}

void multiply(const ConvProblem& problem, const ConvMemory& memory, const Context& context) {
  const int64_t pixels = problem.shape.images * problem.shape.height * problem.shape.width;
  const int64_t in = problem.shape.in_channels;
  const int64_t out = problem.shape.out_channels;
  if (problem.pass == ConvPass::forward) {
    MatrixProduct{problem.dtype, pixels, out, in}.run(context, {memory.x, in}, {memory.filter, in, true},
                                                      memory.y, out, problem.add, memory.workspace);
  } else if (problem.pass == ConvPass::input_grad) {
    MatrixProduct{problem.dtype, pixels, in, out}.run(context, {memory.y, out}, {memory.filter, in}, memory.x,
                                                      in, problem.add, memory.workspace);
  } else {
    MatrixProduct{problem.dtype, out, in, pixels}.run(context, {memory.y, out, true}, {memory.x, in},
                                                      memory.filter, in, problem.add, memory.workspace);
  }
}

class EngineChoice {
 public:
  EngineChoice(const ConvProblem& problem, Context& context) : problem_(problem), context_(context) {}

  bool lacked_room() const { return lacked_room_; }

  ConvEngine choose() {
    if (suits_cublas(problem_.shape)) {
      if (ConvEngine product = as_product(); accept(product)) return product;
    }
    // On float32 tensors, tensor cores mean TF32. On 16-bit ones they are worth any workspace.
    for (const bool with_tensor_cores : {true, false}) {
      if (with_tensor_cores && problem_.dtype == DType::f32) continue;
      if (std::optional<ConvEngine> engine = choose_from_cudnn(with_tensor_cores)) return *engine;
    }
    if (context_.verdicts && rejections_ > 0) {
      refuse(
          "none of {} engines passes its self-check for the {}; try another --precision or another release "
          "of "
          "cuDNN, and report what `yoke doctor --json` prints. To check them again, delete {}",
          rejections_, problem_.key(), context_.verdicts->path().string());
    }
    refuse("cuDNN has no deterministic engine for the {}; its last refusal was: {}", problem_.key(),
           context_.last_refusal);
  }

 private:
  bool fits(const ConvEngine& engine) const { return engine.workspace_bytes <= context_.workspace_limit; }

  ConvEngine as_product() const {
    return {.name = "cuBLASLt",
            .workspace_bytes = MatrixProduct::workspace_bytes,
            .run = [problem = problem_, &context = context_](const ConvMemory& memory) {
              multiply(problem, memory, context);
            }};
  }

  /// If no engine's workspace is within the limit, the choice is the one with the smallest.
  std::optional<ConvEngine> choose_from_cudnn(bool with_tensor_cores) {
    std::vector<ConvEngine> candidates;
    std::vector<ConvEngine> too_large;
    for_each_cudnn_engine(problem_, context_, with_tensor_cores, [&](ConvEngine engine) {
      if (!fits(engine)) {
        too_large.push_back(std::move(engine));
      } else if (accept(engine)) {
        candidates.push_back(std::move(engine));
      }
      return candidates.size() < (context_.tuning && !lacked_room_ ? tuned_candidates : 1);
    });
    if (context_.tuning && !lacked_room_ && problem_.shape.is_pointwise()) {
      if (ConvEngine product = as_product(); fits(product) && accept(product)) candidates.push_back(product);
    }
    if (!candidates.empty())
      return candidates[lacked_room_ ? 0 : fastest_candidate(problem_, candidates, context_)];
    std::ranges::stable_sort(too_large, {}, &ConvEngine::workspace_bytes);
    for (ConvEngine& engine : too_large) {
      if (accept(engine)) return engine;
    }
    return std::nullopt;
  }

  /// An engine that cannot be checked is accepted, but made to refuse to run.
  bool accept(ConvEngine& engine) {
    if (!context_.verdicts) return true;
    const std::string key = fmt::format("{} for the {}", engine.name, problem_.key());
    const std::optional<size_t> known = context_.verdicts->find(key);
    const std::optional<EngineCheck> check =
        known ? EngineCheck{static_cast<CheckResult>(*known), "as an earlier run found"}
              : check_engine(problem_, engine, context_);
    if (!check) {
      lacked_room_ = true;
      engine.run = [](const ConvMemory& /*memory*/) {
        ensure(false, "there was no memory to check its engine");
      };
      return true;
    }
    context_.verdicts->remember(key, static_cast<size_t>(check->result));
    if (check->result == CheckResult::passes) return true;
    // After a fault such as an illegal address, every call fails until the process ends.
    ensure(cudaStreamSynchronize(context_.stream.get()) == cudaSuccess,
           "{} crashed the GPU: {}. Run the command again, and it will take another engine", key,
           check->detail);
    ++rejections_;
    report(key, *check);
    return false;
  }

  void report(const std::string& key, const EngineCheck& check) {
    if (!context_.rejected.insert(key).second || context_.rejected.size() > most_reports) return;
    say("Warning: {} {} ({}), so the next engine is taken.{}", key, describe(check.result), check.detail,
        context_.rejected.size() == most_reports ? " `yoke doctor` lists any more." : "");
  }

  const ConvProblem& problem_;
  Context& context_;
  int rejections_ = 0;
  bool lacked_room_ = false;
};

}  // namespace

std::shared_ptr<const ConvEngine> choose_engine(const ConvProblem& problem, Context& context) {
  using Chosen = std::shared_ptr<const ConvEngine>;
  const std::string key = fmt::format("{} within {}", problem.key(), context.workspace_limit);
  if (const auto known = context.plans.find(key); known != context.plans.end())
    return std::any_cast<Chosen>(known->second);
  EngineChoice choice(problem, context);
  Chosen chosen = std::make_shared<const ConvEngine>(choice.choose());
  if (!choice.lacked_room()) context.plans[key] = chosen;
  return chosen;
}

}  // namespace yoke
