#include <Eigen/Core>

#include <cmath>

#include "engine/random.h"
#include "ops/arithmetic/op.h"
#include "ops/muon/batches.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

using PlainMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr double muon_rate = 0.5, muon_beta = 0.9, muon_loss_scale = 64;

/// By the definition, with no transposing and no shortcuts.
PlainMatrix orthogonalised(PlainMatrix x) {
  x /= x.norm() + 1e-7;
  for (int step = 0; step < 5; ++step) {
    const PlainMatrix gram = x * x.transpose();
    x = (3.4445 * x + (-4.775 * gram + 2.0315 * gram * gram) * x).eval();
  }
  return x;
}

/// Flat buffers with gaps between their matrices, which must stay as they are.
struct MuonCase {
  static constexpr int64_t width = 16;
  MuonStep op;
  Doubles weights = {}, gradient = {}, momentum = {};

  /// The singular values of the gradient and the momentum fall by about `decay` from each to the next.
  void add(int rows, int columns, double decay, Random& random) {
    const auto draw = [&](int down, int across) -> PlainMatrix {
      return PlainMatrix::NullaryExpr(down, across, [&] { return random.normal(); });
    };
    const int rank = std::min(rows, columns);
    PlainMatrix left = draw(rows, rank);
    for (int i = 0; i < rank; ++i) left.col(i) *= std::pow(decay, i);
    op.matrices.push_back({std::ssize(weights), rows, columns, random.uniform(0.2, 1)});
    for (Doubles* buffer : {&gradient, &momentum}) {
      const PlainMatrix values = left * draw(rank, columns);
      buffer->insert(buffer->end(), values.data(), values.data() + values.size());
      buffer->resize(round_up(std::ssize(*buffer) + 1, width), 1);
    }
    weights.resize(gradient.size(), 0.125);
  }

  MuonCase by_definition() const {
    MuonCase after = *this;
    double norm = 0;
    for (const double value : gradient) norm = std::hypot(norm, value);
    REQUIRE(norm > op.max_norm);
    for (const MuonMatrix& matrix : op.matrices) {
      const auto part = [&](Doubles& buffer) {
        return Eigen::Map<PlainMatrix>(&buffer[matrix.first], matrix.rows, matrix.columns);
      };
      const PlainMatrix g = part(after.gradient) * op.max_norm / (norm + 1e-6);
      part(after.momentum) = muon_beta * part(after.momentum) + (1 - muon_beta) * g;
      part(after.weights) -=
          muon_rate * matrix.gain * orthogonalised(muon_beta * part(after.momentum) + (1 - muon_beta) * g);
    }
    return after;
  }

  MuonCase run(Device& device, DType dtype) const {
    Graph graph;
    Bindings bound;
    const auto hold = [&](const std::string& name, const Doubles& values, bool is_flat) {
      const TensorType type{real_of(dtype),
                            is_flat ? Shape{std::ssize(values) / width, width} : Shape{std::ssize(values)}};
      bound.emplace(name, DeviceTensor(device, type)).first->second.upload(HostTensor(type, values));
      return graph.state(name, type);
    };
    Doubles scaled = gradient;
    for (double& value : scaled) value *= muon_loss_scale;
    Doubles velocity(momentum.size());
    velocity.insert(velocity.end(), momentum.begin(), momentum.end());
    MuonCase after = *this;
    after.op.in_half = dtype != real_of(dtype);
    const Value g = hold("gradient", scaled, true);
    graph.add(after.op, {hold("weights", weights, true), g, hold("velocity", velocity, true),
                         hold("settings", {muon_rate, 7, 7, muon_beta, 7}, false), emit(SumRows{}, {g, g}),
                         hold("scaler", {muon_loss_scale, 0, 0, 0}, false)});
    run_guarded(make_plan(std::move(graph), device), device, {}, bound);
    after.weights = bound.at("weights").download().to_doubles();
    velocity = bound.at("velocity").download().to_doubles();
    after.momentum.assign(velocity.begin() + std::ssize(momentum), velocity.end());
    return after;
  }

  /// The largest distance of a matrix from that of `expected`, over the change that it should have made.
  double error_of(const MuonCase& actual, const MuonCase& expected) const {
    double worst = 0;
    for (const MuonMatrix& matrix : op.matrices) {
      const auto part = [&](const MuonCase& of) {
        return Eigen::Map<const Eigen::VectorXd>(&of.weights[matrix.first], matrix.elements());
      };
      const double error = (part(actual) - part(expected)).norm() / (part(expected) - part(*this)).norm();
      worst = std::isfinite(error) ? std::max(worst, error) : INFINITY;
      CHECK(actual.weights[matrix.first + matrix.elements()] == 0.125);
    }
    return worst;
  }
};

TEST_CASE("muon_step follows its definition for wide, tall and ill-conditioned matrices") {
  Random random(0, "muon");
  MuonCase before{{{}, 10}};
  for (const auto& [rows, columns] :
       {std::pair{1, 1}, {1, 9}, {45, 9}, {16, 27}, {32, 32}, {33, 150}, {70, 67}, {5, 1}}) {
    before.add(rows, columns, 1, random);
  }
  before.add(40, 72, 0.8, random);
  const MuonCase expected = before.by_definition();
  for (Device* device : test_devices()) {
    for (const DType dtype : dtypes_of(*device)) {
      INFO(device->name(), " ", name_of(dtype));
      const MuonCase actual = before.run(*device, dtype);
      // The bounds that the reference values of upstream suggest.
      const double bound = dtype == DType::f64 ? 1e-11 : dtype == DType::f32 ? 5e-4 : 5e-2;
      CHECK(before.error_of(actual, expected) < bound);
      CHECK(relative_error(actual.momentum, expected.momentum) < tolerance_of(real_of(dtype)));
    }
  }
}

TEST_CASE("muon_step changes nothing for a gradient that has overflowed, or that is zero") {
  Random random(1, "muon");
  MuonCase overflowed{{{}, 10}};
  overflowed.add(8, 12, 1, random);
  overflowed.momentum.assign(overflowed.momentum.size(), 0.25);
  overflowed.gradient[5] = INFINITY;
  MuonCase still = overflowed;
  still.gradient = still.momentum = Doubles(still.weights.size());
  for (Device* device : test_devices()) {
    for (const DType dtype : dtypes_of(*device)) {
      for (const MuonCase& before : {overflowed, still}) {
        const MuonCase after = before.run(*device, dtype);
        CHECK(after.weights == before.weights);
        CHECK(after.momentum == before.momentum);
      }
    }
  }
}

TEST_CASE("a GPU's batches for Muon hold every matrix once, and are few") {
  Random random(2, "muon");
  MuonStep op{{}, 0, true};
  for (int i = 0; i < 200; ++i) {
    const int channels = 16 << random.below(4);
    op.matrices.push_back({i, 16 << random.below(5), random.chance(0.5) ? channels : 9 * channels});
  }
  const std::vector<MuonBatch> batches = muon_batches(op);
  std::vector<int> seen(op.matrices.size());
  for (const MuonBatch& batch : batches) {
    for (const MuonMatrix& matrix : std::span(batch.matrices).first(batch.count)) {
      ++seen.at(matrix.first);
      CHECK((matrix.short_side() <= batch.rows && matrix.long_side() <= batch.columns));
    }
  }
  CHECK(seen == std::vector<int>(seen.size(), 1));
  CHECK(batches.size() <= 6);
}

}  // namespace
}  // namespace yoke
