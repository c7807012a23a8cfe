#include "ops/conv/narrow.h"
#include "ops/conv/narrow_filter_grad.cuh"
#include "ops/conv/narrow_gather.cuh"

namespace yoke {
namespace narrow {
namespace {

constexpr auto engine_name = "yoke's kernel for few channels";

/// The blocks that an H100 holds at once, if registers allow `most` on each multiprocessor.
int resident_blocks(int shared_bytes, int most) {
  return multiprocessors * std::min(most, (227 << 10) / (shared_bytes + 1024));
}

template <class S, int Across>
std::optional<ConvEngine> gather_engine(const ConvProblem& problem, const Context& context) {
  const Gather gather = plan_gather(problem, Across * 8);
  // Only the last phase may end in the middle of a tensor core's step.
  const bool has_whole_steps = gather.phases == 1 || gather.patch.chunks.value % 2 == 0;
  if (gather.shared_bytes() > most_shared_bytes || !has_whole_steps) return std::nullopt;
  const auto run = [gather, &context](const ConvMemory& memory) {
    const int groups = gather.result_channels / gather.block_channels;
    const dim3 grid(gather.tiling.blocks(ceil_div(resident_blocks(gather.shared_bytes(), 6), groups)),
                    groups);
    launch_kernel(gather_kernel<S, Across>, grid, gather_threads, gather.shared_bytes(), context.stream.get(),
                  gather, static_cast<const S*>(gather.is_input_grad ? memory.y : memory.x),
                  static_cast<const S*>(memory.filter),
                  static_cast<S*>(gather.is_input_grad ? memory.x : memory.y));
  };
  return ConvEngine{.name = engine_name, .uses_tensor_cores = true, .run = run};
}

template <class S>
struct WriteFilter {
  S* filter;
  int64_t adds;

  __device__ void operator()(int64_t i, const std::array<double, 1>& total) const {
    filter[i] = static_cast<S>(static_cast<float>(total[0]) + (adds ? static_cast<float>(filter[i]) : 0));
  }
};

template <class S, int Across>
std::optional<ConvEngine> filter_grad_engine(const ConvProblem& problem, const Context& context) {
  const FilterGrad grad(problem.shape, Across * 8);
  if (grad.shared_bytes() > most_shared_bytes - 1024 || grad.teams == 0) return std::nullopt;
  const auto groups = static_cast<unsigned>(problem.shape.out_channels / (Across * 8));
  const auto elements = static_cast<int>(elements_of(problem.shape.filter()));
  // Each block writes whole filters, so it must have enough tiles to be worth that.
  const unsigned blocks = grad.tiling.blocks(std::clamp<int64_t>(
      grad.tiling.count / 4, 1, ceil_div(resident_blocks(grad.shared_bytes(), 3), groups)));
  const auto run = [=, adds = problem.add, &context](const ConvMemory& memory) {
    auto* partials = static_cast<float*>(memory.workspace);
    launch_kernel(filter_grad_kernel<S, Across>, dim3(blocks, groups), grad.teams * grad.team_warps * 32,
                  grad.shared_bytes(), context.stream.get(), grad, static_cast<const S*>(memory.x),
                  static_cast<const S*>(memory.y), partials);
    const Operands none;
    Launch(none, context)
        .finish_sums<1>(static_cast<int>(blocks) * grad.teams, elements, partials,
                        WriteFilter<S>{static_cast<S*>(memory.filter), adds});
  };
  return ConvEngine{.name = engine_name,
                    .workspace_bytes = sizeof(float) * blocks * grad.teams * elements,
                    .uses_tensor_cores = true,
                    .run = run};
}

/// A block computes `8 * Across` of the result's channels: the most that divides them.
template <class S, int Across = 4>
std::optional<ConvEngine> engine_in(const ConvProblem& problem, const Context& context) {
  const ConvShape& s = problem.shape;
  if constexpr (Across > 1) {
    const int64_t channels = problem.pass == ConvPass::input_grad ? s.in_channels : s.out_channels;
    if (channels % (8 * Across) != 0) return engine_in<S, Across / 2>(problem, context);
  }
  return problem.pass == ConvPass::filter_grad ? filter_grad_engine<S, Across>(problem, context)
                                               : gather_engine<S, Across>(problem, context);
}

}  // namespace
}  // namespace narrow

bool suits_narrow_kernels(const ConvProblem& problem) {
  const ConvShape& s = problem.shape;
  return !s.is_pointwise() && std::min(s.in_channels, s.out_channels) <= 32 &&
         s.images * s.out_height() * s.out_width() >= 16384;
}

std::optional<ConvEngine> narrow_engine(const ConvProblem& problem, const Context& context) {
  const ConvShape& s = problem.shape;
  // Offsets within an image are 32-bit.
  const int64_t per_image = std::max(elements_of(s.input()), elements_of(s.output())) / s.images;
  if (context.capability < 80 || problem.dtype == DType::f32 || s.stride > 2 || per_image > INT32_MAX ||
      s.in_channels % narrow::chunk != 0 || s.out_channels % narrow::chunk != 0 ||
      std::max(s.in_channels, s.out_channels) > 256 || s.kernel_height * s.kernel_width > narrow::most_taps) {
    return std::nullopt;
  }
  return problem.dtype == DType::f16 ? narrow::engine_in<__half>(problem, context)
                                     : narrow::engine_in<__nv_bfloat16>(problem, context);
}

}  // namespace yoke
