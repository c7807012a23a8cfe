// Makes one image's objects of what was found in each of its tiles.
//
//   TileMerger merger(task, tiling, nms);
//   for (const Tile& tile : tiles) merger.add(tile, merger.postprocess(run_network_on(tile)));
//   const Instances found = merger.finish();
//
// An object that reaches an inner edge of its tile is called cut there. Two objects are the same if they
// agree in the area that both could be seen in. That one test pairs duplicates, the parts of an object on a
// seam, and a part with the whole that a coarser level shows.
#pragma once

#include "data/tile.h"
#include "tasks/task.h"

namespace yoke {

class TileMerger {
 public:
  /// `nms` applies to each tile. Its limit applies to the image too if it `limits_whole_image`.
  TileMerger(const Task& task, Tiling tiling, NmsSettings nms);

  /// One tile's objects, in the pixels of the network's input. Threads may call it at once.
  Instances postprocess(const Candidates& candidates) const;
  void add(const Tile& tile, Instances found);
  /// At most `most` objects, in the image's pixels and in order of falling score. Masks have a cell for each
  /// pixel. The next `add` begins another image.
  Instances finish(size_t most = SIZE_MAX);

 private:
  /// What is known of one of `objects_`.
  struct Piece {
    size_t object;
    /// The upright box around it.
    BoundingBox bounds;
    /// On a side where it is cut, the edge of its tile. Elsewhere it is infinite.
    BoundingBox seen;
    /// Those that it was found in.
    std::vector<int> tiles;
    /// Whether one tile has shown all of it. One that is joined from parts may lack more, though it is not
    /// cut.
    bool is_whole = false;
    /// Whether only a coarse level has found it, though the finer one shows most of it in a single tile.
    bool is_doubtful = false;

    bool is_cut() const;
  };
  class Neighbours;

  /// The IoU within the area that both were seen in.
  double agreement(const Piece& a, const Piece& b) const;
  void absorb(const Piece& other, Piece& piece);
  void join_shapes(const Piece& other, Piece& piece);
  /// Gives each piece to the better one that it agrees with most, if that is above `least`.
  void merge_pieces(double least);
  void drop_stray_parts();
  Neighbours no_neighbours() const;

  const Task& task_;
  Tiling tiling_;
  NmsSettings nms_;
  int width_ = 0, height_ = 0;
  Instances objects_;
  std::vector<Piece> pieces_;
};

}  // namespace yoke
