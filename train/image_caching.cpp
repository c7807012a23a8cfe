#include "train/image_caching.h"

#include <algorithm>

#include "data/images.h"
#include "data/shared_memory.h"
#include "engine/device.h"
#include "engine/host_memory.h"
#include "engine/io/files.h"
#include "engine/io/log.h"
#include "engine/process_group.h"

namespace yoke {
namespace {

std::unique_ptr<SharedMemory> make_cache(size_t bytes, ImageCaching caching, size_t room) {
  try {
    if (caching == ImageCaching::disk) return SharedMemory::on_disk(bytes, cache_folder());
    require(bytes <= room, "the decoded images take {}, and the run leaves {} of memory", format_bytes(bytes),
            format_bytes(room));
    return SharedMemory::in_ram(bytes);
  } catch (const InputError& error) {
    require(
        caching == ImageCaching::automatic, "--cache-images: {}; {}", error.what(),
        caching == ImageCaching::ram ? "use --cache-images disk" : "set XDG_CACHE_HOME to another folder");
    return nullptr;
  }
}

/// Tiles are too slow to train on without a cache, so they take more of the memory, or else the disk.
ImageCaching caching_for_tiles(size_t bytes, size_t room) {
  if (bytes <= room / 4 * 3) return ImageCaching::ram;
  say("The decoded images take {}, which is too much for the memory, so a nameless file in {} holds them "
      "until "
      "the run ends.",
      format_bytes(bytes), cache_folder().string());
  return ImageCaching::disk;
}

}  // namespace

size_t cache_images(const std::vector<ImageStore*>& stores, ImageCaching caching, size_t room,
                    ProcessGroup& group) {
  room = std::min(room, available_host_bytes());
  const int maker = group.machine_ranks().front();
  size_t taken = 0;
  for (ImageStore* store : stores) {
    std::shared_ptr<SharedMemory> cache;
    ImageCaching own = caching;
    if (group.rank() == maker && caching != ImageCaching::none) {
      if (caching == ImageCaching::automatic && store->needs_cache())
        own = caching_for_tiles(store->cache_bytes(), room);
      const size_t share = own == ImageCaching::automatic ? room / 4 : room;
      cache = make_cache(store->cache_bytes(), own, share - std::min(share, taken));
    }
    const std::string address = group.all_gather(cache ? cache->address() : "").at(maker);
    if (group.rank() != maker && !address.empty()) cache = SharedMemory::open(address);
    if (cache && own != ImageCaching::disk) taken += store->cache_bytes();
    store->cache_in(std::move(cache));
  }
  return taken;
}

}  // namespace yoke
