#include <cmath>

#include "engine/cuda/transfers.h"
#include "engine/kernel.h"
#include "engine/random.h"
#include "ops/conv/engine_check.h"
#include "ops/teams.h"

namespace yoke {
namespace {

constexpr int most_samples = 128;
constexpr int fewest_samples = 32;
/// A stem's filter gradient has millions of terms in each output, so it gets fewer samples.
constexpr int64_t term_budget = int64_t{1} << 26;

/// The tolerance for an output's error, over its size plus the size that its terms lead one to expect.
/// Rounding, also by Winograd's method or split sums, stays far below this, and a missing row, tap or addend
/// is far above it.
double tolerance_of(DType dtype) {
  return dtype == DType::bf16 ? 0.03 : dtype == DType::f16 ? 0.01 : 0.002;
}

/// A test value from -1 to 1. Neighbouring indices are unrelated, so no error of layout can cancel out.
__device__ float noise(int64_t index, uint64_t seed) {
  uint64_t bits = (static_cast<uint64_t>(index) + (seed << 48)) * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 32)) * 0xD6E8FEB86659FD93U;
  return static_cast<float>(bits >> 40) * 0x1p-23F - 1;
}

struct Sample {
  /// The sample's index in the result, and its four coordinates.
  int64_t index;
  std::array<int, 4> at;
  double expected, actual;
  /// The root of the sum of the terms' squares.
  double size;
};

struct Report {
  std::array<Sample, most_samples> samples;
  int non_finite;
};

/// The definition of the three passes, one term at a time.
template <class S>
struct PlainConv {
  const S *x, *filter, *y;
  ConvPass pass;
  int images, height, width, in, out, kernel_height, kernel_width, stride, padding, out_height, out_width;
  int side_padding;

  __host__ __device__ int64_t terms() const {
    if (pass == ConvPass::filter_grad) return int64_t{images} * out_height * out_width;
    return int64_t{kernel_height} * kernel_width * (pass == ConvPass::forward ? in : out);
  }

  /// Zero in the padding.
  __device__ float input(int image, int row, int column, int channel) const {
    if (row < 0 || row >= height || column < 0 || column >= width) return 0;
    return static_cast<float>(x[((int64_t{image} * height + row) * width + column) * in + channel]);
  }
  __device__ float weight(int to, int tap_row, int tap_column, int from) const {
    return static_cast<float>(
        filter[((int64_t{to} * kernel_height + tap_row) * kernel_width + tap_column) * in + from]);
  }
  /// The gradient of the output whose window starts at that pixel of the padded input; zero if none does.
  __device__ float output(int image, int top, int left, int channel) const {
    if (top < 0 || left < 0 || top % stride != 0 || left % stride != 0) return 0;
    if (top / stride >= out_height || left / stride >= out_width) return 0;
    return static_cast<float>(
        y[((int64_t{image} * out_height + top / stride) * out_width + left / stride) * out + channel]);
  }

  __device__ float term(const std::array<int, 4>& at, int64_t index) const {
    if (pass == ConvPass::filter_grad) {
      const auto image = static_cast<int>(index / out_width / out_height);
      const int top = static_cast<int>(index / out_width % out_height) * stride;
      const int left = static_cast<int>(index % out_width) * stride;
      return output(image, top, left, at[0]) *
             input(image, top + at[1] - padding, left + at[2] - side_padding, at[3]);
    }
    const int channels = pass == ConvPass::forward ? in : out;
    const int channel = static_cast<int>(index) % channels;
    const int tap_row = static_cast<int>(index) / channels / kernel_width;
    const int tap_column = static_cast<int>(index) / channels % kernel_width;
    if (pass == ConvPass::forward) {
      return weight(at[3], tap_row, tap_column, channel) * input(at[0], at[1] * stride + tap_row - padding,
                                                                 at[2] * stride + tap_column - side_padding,
                                                                 channel);
    }
    return weight(channel, tap_row, tap_column, at[3]) *
           output(at[0], at[1] + padding - tap_row, at[2] + side_padding - tap_column, channel);
  }
};

/// Engines go wrong at the ends of an axis, where their tiles are partial. So half of all coordinates lie
/// there.
Report choose_samples(const Shape& result) {
  Random random(0, "engine check");
  Report report{};
  for (Sample& sample : report.samples) {
    for (size_t axis = 0; axis < sample.at.size(); ++axis) {
      const auto size = static_cast<int>(result[axis]);
      const int kind = random.below(4);
      sample.at.at(axis) = kind == 0 ? 0 : kind == 1 ? size - 1 : random.below(size);
      sample.index = sample.index * size + sample.at.at(axis);
    }
  }
  return report;
}

template <class S>
void fill_with_noise(const Launch& launch, void* memory, const Shape& shape, uint64_t seed, float scale) {
  S* data = static_cast<S*>(memory);
  launch.for_each(elements_of(shape),
                  [=] YOKE_KERNEL(int64_t i) { data[i] = static_cast<S>(scale * noise(i, seed)); });
}

/// This runs before the engine, since the engine may add to the result.
template <class S>
void compute_expected(const Launch& launch, const PlainConv<S> conv, const S* addend, Report* report,
                      int samples) {
  const auto sum_terms = [=] YOKE_KERNEL(int64_t index, const Team& team) {
    Sample& sample = report->samples[index];
    Totals<2> sums{};
    team.for_each(conv.terms(), [&](int64_t i) {
      const float term = conv.term(sample.at, i);
      sums[0] += term;
      sums[1] += term * term;
    });
    sums = team_sum(team, sums);
    if (!team.is_leader()) return;
    const double before = addend != nullptr ? static_cast<float>(addend[sample.index]) : 0;
    sample.expected = sums[0] + before;
    sample.size = std::sqrt(sums[1] + before * before);
  };
  launch.for_each_team(samples, sum_terms, conv.terms() < 4096 ? 32 : block_threads);
}

template <class S>
void read_actual(const Launch& launch, const S* result, int64_t elements, Report* report) {
  launch.for_each(elements, [=] YOKE_KERNEL(int64_t i) {
    if (!(fabsf(static_cast<float>(result[i])) < INFINITY)) report->non_finite = 1;
  });
  launch.for_each(most_samples, [=] YOKE_KERNEL(int64_t i) {
    report->samples[i].actual = static_cast<float>(result[report->samples[i].index]);
  });
}

EngineCheck judge(const Report& report, int samples, DType dtype) {
  if (report.non_finite != 0) return {CheckResult::is_wrong, "some outputs are missing or not finite"};
  // An output at a border may have few terms or none, but transforms spread their rounding evenly.
  double typical = 0;
  for (const Sample& sample : std::span(report.samples).first(samples)) typical += sample.size / samples;
  for (const Sample& sample : std::span(report.samples).first(samples)) {
    const double size = std::max(sample.size, typical) + std::abs(sample.expected);
    if (std::abs(sample.actual - sample.expected) <= tolerance_of(dtype) * size) continue;
    return {CheckResult::is_wrong, fmt::format("output {} is {:.4g} instead of {:.4g}", sample.index,
                                               sample.actual, sample.expected)};
  }
  return {CheckResult::passes};
}

template <class S>
EngineCheck check_on(const ConvMemory& memory, const ConvProblem& problem, const ConvEngine& engine,
                     const Context& context) {
  const ConvShape& s = problem.shape;
  const auto as_int = [](int64_t size) { return static_cast<int>(size); };
  const PlainConv<S> conv{static_cast<S*>(memory.x), static_cast<S*>(memory.filter),
                          static_cast<S*>(memory.y), problem.pass,
                          as_int(s.images),          as_int(s.height),
                          as_int(s.width),           as_int(s.in_channels),
                          as_int(s.out_channels),    as_int(s.kernel_height),
                          as_int(s.kernel_width),    as_int(s.stride),
                          as_int(s.padding),         as_int(s.out_height()),
                          as_int(s.out_width()),     as_int(s.side_padding)};
  const auto samples =
      static_cast<int>(std::clamp<int64_t>(term_budget / conv.terms(), fewest_samples, most_samples));
  const Operands none;
  const Launch launch(none, context);
  cudaStream_t stream = context.stream.get();

  // In the order of the passes whose results they are.
  const std::array tensors{std::pair{memory.y, s.output()}, std::pair{memory.x, s.input()},
                           std::pair{memory.filter, s.filter()}};
  const auto& [result, result_shape] = tensors.at(static_cast<size_t>(problem.pass));
  // An addend is as large as a typical sum. A result that is to be replaced starts as NaN, as does the
  // workspace.
  const float result_scale = problem.add ? std::sqrt(static_cast<float>(conv.terms())) / 2 : NAN;
  for (size_t i = 0; i < tensors.size(); ++i) {
    fill_with_noise<S>(launch, tensors.at(i).first, tensors.at(i).second, i,
                       tensors.at(i).first == result ? result_scale : 1);
  }
  YOKE_CHECK(cudaMemsetAsync, memory.workspace, 0xFF, engine.workspace_bytes, stream);

  Report report = choose_samples(result_shape);
  const std::shared_ptr<std::byte> report_memory = device_memory(sizeof(Report));
  auto* on_device = reinterpret_cast<Report*>(report_memory.get());
  YOKE_CHECK(cudaMemcpyAsync, on_device, &report, sizeof(Report), cudaMemcpyHostToDevice, stream);
  compute_expected(launch, conv, problem.add ? static_cast<S*>(result) : nullptr, on_device, samples);
  // Any failure up to here is not the engine's.
  YOKE_CHECK(cudaStreamSynchronize, stream);
  try {
    engine.run(memory);
    YOKE_CHECK(cudaStreamSynchronize, stream);
  } catch (const std::runtime_error& error) {
    return {CheckResult::fails_to_run, error.what()};
  }
  read_actual(launch, static_cast<const S*>(result), elements_of(result_shape), on_device);
  YOKE_CHECK(cudaMemcpyAsync, &report, on_device, sizeof(Report), cudaMemcpyDeviceToHost, stream);
  YOKE_CHECK(cudaStreamSynchronize, stream);
  return judge(report, samples, problem.dtype);
}

}  // namespace

std::optional<EngineCheck> check_engine(const ConvProblem& problem, const ConvEngine& engine,
                                        const Context& context) {
  const std::optional<ConvScratch> scratch = ConvScratch::allocate(problem, engine.workspace_bytes);
  if (!scratch) return std::nullopt;
  const auto check_in = problem.dtype == DType::f16    ? check_on<__half>
                        : problem.dtype == DType::bf16 ? check_on<__nv_bfloat16>
                                                       : check_on<float>;
  EngineCheck check = check_in(scratch->memory(), problem, engine, context);
  // Another program may have taken the room for the engine's kernels meanwhile, which is no fault of the
  // engine.
  size_t free = 0;
  size_t total = 0;
  const bool is_full = cudaMemGetInfo(&free, &total) == cudaSuccess && free < ConvScratch::kernel_bytes / 2;
  if (check.result == CheckResult::fails_to_run && is_full) return std::nullopt;
  return check;
}

}  // namespace yoke
