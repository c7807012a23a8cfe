#pragma once

#include <any>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "engine/collectives.h"
#include "engine/cuda/cudnn_descriptor.h"
#include "engine/io/choice_cache.h"

namespace yoke {
inline namespace on_gpu {

/// What the kernels of one GPU share. A card that is only described has `description` and no handles.
struct Context {
  Owned<cudaStream_t> stream;
  Owned<cudnnHandle_t> cudnn;
  Owned<cublasLtHandle_t> cublas;
  std::shared_ptr<Collectives> collectives;
  std::optional<Descriptor> description;
  /// The limit for the kernel being prepared.
  size_t workspace_limit = 0;
  /// Why cuDNN last declined to plan something.
  std::string last_refusal;
  /// Present if kernels are chosen by timing.
  std::optional<ChoiceCache> tuning;
  /// Absent for a card that is only described.
  std::optional<ChoiceCache> verdicts;
  /// The engines whose failure has been reported.
  std::set<std::string> rejected;
  /// Library plans by problem, since many layers and input sizes repeat one.
  std::map<std::string, std::any> plans;
};

}  // namespace on_gpu
}  // namespace yoke
