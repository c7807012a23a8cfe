// A Kalman filter for a box that moves at a steady rate.
#pragma once

#include <Eigen/Core>

#include <numbers>

#include "data/rotated_box.h"

namespace yoke {

/// The centre's x and y each have a value and a velocity. The width and the height have no velocity, since a
/// box that shrinks as its object is covered says nothing of the size to come. Nothing couples the four, so
/// the covariance is four blocks of 2 by 2, and every step works on all four at once. The noise along each
/// axis is in proportion to the box's side there. The angle is the last one seen.
class BoxFilter {
 public:
  explicit BoxFilter(const RotatedBox& first)
      : value_(values_of(first)),
        value_variance_(variance(2 * value_noise)),
        velocity_variance_(variance_of_centre(10 * velocity_noise)),
        angle_(first.angle) {}

  RotatedBox box() const { return {value_[0], value_[1], value_[2], value_[3], angle_}; }

  /// Moves on by one frame.
  void predict() {
    value_variance_ += 2 * covariance_ + velocity_variance_ + variance(value_noise);
    covariance_ += velocity_variance_;
    velocity_variance_ += variance_of_centre(velocity_noise);
    value_ += velocity_;
  }

  /// A box with a low `score` is often only the part of an object that shows, so it counts for less.
  void correct(RotatedBox seen, double score) {
    // A quarter turn with the sides swapped is the same rectangle. The form nearest to the track's is meant.
    const double quarter_turns = std::round((seen.angle - angle_) / (std::numbers::pi / 2));
    if (std::fmod(quarter_turns, 2) != 0) std::swap(seen.width, seen.height);
    angle_ = seen.angle - quarter_turns * (std::numbers::pi / 2);

    const double doubt = 1 - std::min(score, 1.0);
    const Four error = values_of(seen) - value_;
    const Four error_variance = value_variance_ + variance(value_noise + doubt * doubt * doubtful_noise);
    const Four value_gain = value_variance_ / error_variance;
    const Four velocity_gain = covariance_ / error_variance;
    value_ += value_gain * error;
    velocity_ += velocity_gain * error;
    velocity_variance_ -= velocity_gain * covariance_;
    covariance_ *= 1 - value_gain;
    value_variance_ *= 1 - value_gain;
  }

 private:
  using Four = Eigen::Array4d;
  /// Standard deviations for each frame, as fractions of the box's side. The last is added at a score of 0.
  static constexpr double value_noise = 1.0 / 20, velocity_noise = 1.0 / 160, doubtful_noise = 0.3;

  static Four values_of(const RotatedBox& box) { return {box.x, box.y, box.width, box.height}; }
  Four variance(double noise) const { return (noise * value_.tail<2>().replicate<2, 1>()).square(); }
  Four variance_of_centre(double noise) const { return variance(noise) * Four(1, 1, 0, 0); }

  Four value_, velocity_ = Four::Zero();
  Four value_variance_, covariance_ = Four::Zero(), velocity_variance_;
  double angle_;
};

}  // namespace yoke
