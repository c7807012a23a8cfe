#include "tasks/random_labels.h"

#include "engine/random.h"
#include "graph/head.h"
#include "graph/model_file.h"
#include "tasks/task.h"

namespace yoke {

Batch with_random_labels(Batch batch, const ModelFile& model) {
  const Task& task = task_named(model.head->task());
  Random random(0, "random labels");
  for (Instances& labels : batch.labels) task.invent_labels(labels, model, random);
  return batch;
}

}  // namespace yoke
