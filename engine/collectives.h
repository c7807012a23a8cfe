#pragma once
// What the ranks of a data-parallel job do together. Each rank is one process with one device.

#include <memory>
#include <string>

#include "engine/tensor.h"

namespace yoke {

/// How ranks exchange the few bytes that set their connections up.
class Rendezvous {
 public:
  virtual ~Rendezvous() = default;
  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// The numeric address at which the others reach this rank: 127.0.0.1 if all are on one machine.
  virtual std::string address() const = 0;
  virtual void publish(const std::string& key, const std::string& value) = 0;
  /// Waits until some rank has published the key.
  virtual std::string await(const std::string& key) = 0;
};

/// Every rank must ask for the same sums in the same order, and all then get the same bits.
class Collectives {
 public:
  virtual ~Collectives() = default;
  /// Starts to replace float32 or float64 device memory by its sum over the ranks. That comes after the
  /// device's earlier work, and runs beside its later work.
  virtual void start_all_reduce(void* data, DType dtype, int64_t count) = 0;
  /// Holds the device's later work back until every all-reduce is finished.
  virtual void wait_for_all_reduces() = 0;
  /// Both at once.
  virtual void all_reduce(void* data, DType dtype, int64_t count) {
    start_all_reduce(data, dtype, count);
    wait_for_all_reduces();
  }
  /// A failure in the background, which no call would ever report; else empty. Any thread may ask.
  virtual std::string fault() { return {}; }
};

/// Sums over host memory, through Gloo.
std::shared_ptr<Collectives> connect_hosts(Rendezvous& ranks);

}  // namespace yoke
