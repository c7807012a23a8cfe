#include "train/recipe/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace yoke {
namespace {

// lrint and llrint round halves to even, as Python does.
int64_t warmup_length(double epochs, const Recipe& recipe, const Schedule::Run& run) {
  if (recipe.fits_warmup_to_run) epochs = std::min(epochs, run.epochs - 1.0);
  return std::max<int64_t>(std::llrint(epochs * run.batches_per_epoch), recipe.shortest_warmup);
}

int at_least_one(double count) {
  return std::max(1, static_cast<int>(std::lrint(count)));
}

}  // namespace

Schedule::Schedule(const Hyperparameters& hyperparameters, const Recipe& recipe, const Run& run)
    : hyperparameters_(hyperparameters),
      recipe_(recipe),
      run_(run),
      warmup_(warmup_length(hyperparameters.warmup_epochs, recipe, run)) {}

double Schedule::nominal_batches() const {
  return static_cast<double>(run_.nominal_batch_size) / run_.batch_size;
}

int Schedule::accumulation(double progress) const {
  const double iterations = static_cast<double>(run_.epochs) * run_.batches_per_epoch;
  const double full = recipe_.fits_warmup_to_run
                          ? std::min<double>(at_least_one(nominal_batches()), iterations)
                          : nominal_batches();
  return at_least_one(std::lerp(1.0, full, progress));
}

double Schedule::weight_decay() const {
  return hyperparameters_.weight_decay * run_.batch_size * at_least_one(nominal_batches()) /
         run_.nominal_batch_size;
}

double Schedule::rate(int64_t epoch) const {
  const bool is_cosine = run_.is_cosine.value_or(recipe_.cosine_schedule);
  const int span = !is_cosine && recipe_.line_ends_early ? std::max(run_.epochs - 1, 1) : run_.epochs;
  const double elapsed = static_cast<double>(epoch) / span;
  const double fallen = is_cosine ? (1 - std::cos(elapsed * std::numbers::pi)) / 2 : elapsed;
  return hyperparameters_.lr0 * std::lerp(1.0, hyperparameters_.lrf, fallen);
}

Iteration Schedule::next() {
  const Hyperparameters& h = hyperparameters_;
  const int64_t epoch = iteration_ / run_.batches_per_epoch;
  const double progress =
      iteration_ < warmup_ ? static_cast<double>(iteration_) / static_cast<double>(warmup_) : 1;
  // After the warm-up, the older trainers' scheduler runs one epoch late, and their recipes were tuned so.
  const bool is_an_epoch_late = !recipe_.closes_epochs && epoch * run_.batches_per_epoch > warmup_;
  const double target = rate(is_an_epoch_late ? epoch - 1 : epoch);

  Iteration result;
  result.settings.rates = {progress * target, progress * target,
                           std::lerp(h.warmup_bias_lr, target, progress)};
  result.settings.momentum = std::lerp(h.warmup_momentum, h.momentum, run_.warms_momentum ? progress : 1);
  result.accumulate = accumulation(progress);
  result.steps = recipe_.steps_on_multiples ? iteration_ % result.accumulate == 0
                                            : iteration_ - last_step_ >= result.accumulate;
  result.steps |= recipe_.closes_epochs && (iteration_ + 1) % run_.batches_per_epoch == 0;
  if (result.steps) {
    last_step_ = iteration_;
    ++steps_;
  }
  // The decay starts at 0, so that the EMA soon forgets the random first weights.
  result.settings.ema_decay = 0.9999 * (1 - std::exp(-static_cast<double>(steps_) / 2000));
  ++iteration_;
  return result;
}

}  // namespace yoke
