#include "graph/modules.h"
#include "op.h"
#include "ops/examples.h"

namespace {

/// [groups]
yoke::Value shuffle(const yoke::Layer& layer) {
  return yoke::emit(Shuffle{layer.arguments.integer(0, 2)}, {layer.x()});
}

const yoke::RegisterModules modules{{"Shuffle", shuffle, 1}};
const yoke::RegisterExamples examples{
    {Shuffle::name, [](yoke::Value x) { return yoke::emit(Shuffle{2}, {x}); }}};

}  // namespace
