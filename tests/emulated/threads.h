// Runs a CUDA kernel on the CPU, one cluster after another. Each thread is a coroutine, and each warp runs as far
// ahead as it can. So a missing barrier shows in one of the two orders in which they can take turns.
#pragma once
#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

struct Index { unsigned x, y; };
inline Index threadIdx, blockIdx, blockDim, gridDim;

// The shared memory of the block that is running. The linker gives it the kernel's name for it.
alignas(1024) char on_chip[228 << 10];

namespace emulated {
using Deferred = std::vector<std::function<void()>>;

inline void require(bool holds, const char* otherwise) {
  if (!holds) std::fputs(otherwise, stderr), std::exit(1);
}

// Work that a thread starts in groups. It is done as late as it may be: when the thread waits for it.
struct Groups {
  Deferred open;
  std::deque<Deferred> closed;

  void close() { closed.push_back(std::move(open)), open.clear(); }
  void finish_all_but(size_t latest) {
    for (; closed.size() > latest; closed.pop_front())
      for (auto& work : closed.front()) work();
  }
};

struct Meeting {
  unsigned present = 0, round = 0;

  unsigned arrive(unsigned of) { return ++present == of ? present = 0, round++ : round; }
};

struct Thread {
  ucontext_t context;
  std::function<bool()> may_go_on = [] { return true; };
  bool has_ended = false;
  Groups copies, stores, products;
  alignas(8) unsigned offered[2][6], exchanges = 0, cluster_round;
  float named_registers[356];
};

struct Block {
  std::vector<char> memory;
  std::vector<Thread> threads;
  Meeting barriers[16], warps[32];
};

inline std::vector<Block> cluster;
inline Meeting cluster_barrier;
inline std::deque<std::function<void()>> under_way;  // The copy engine's work, done only when no thread can go on.
inline unsigned rank;
inline size_t shared_bytes;
inline ucontext_t scheduler;
inline std::function<void()> kernel;

inline Thread& self() { return cluster[rank].threads[threadIdx.x]; }
inline int lane() { return threadIdx.x % 32; }

inline void wait_until(std::function<bool()> holds) {
  self().may_go_on = holds;
  swapcontext(&self().context, &scheduler);
}

inline void attend(Meeting& meeting, unsigned of) {
  wait_until([&meeting, round = meeting.arrive(of)] { return meeting.round != round; });
}

// Above its 24 bits of offset, an address of shared memory may name a block of the cluster, counted from 1.
inline unsigned in_cluster(unsigned address) { return address >> 24 ? address : (rank + 1) << 24 | address; }

inline char* at(unsigned address, size_t bytes) {
  unsigned owner = (in_cluster(address) >> 24) - 1, offset = address & 0xFFFFFF;
  require(offset + bytes <= shared_bytes && offset % bytes == 0, "a bad address in shared memory");
  require(!cluster.at(owner).memory.empty(), "the shared memory of a block that has ended");
  return (owner == rank ? on_chip : cluster[owner].memory.data()) + offset;
}

inline void enter(unsigned block) {
  std::copy_n(on_chip, cluster[rank].memory.size(), cluster[rank].memory.data());
  rank = block;
  std::ranges::copy(cluster[rank].memory, on_chip);
}

// Whether any of its threads could go on.
inline bool run_warp(unsigned first, bool backwards) {
  bool moved = false;
  for (int i = 0, idle = 0; idle < 32; ++i, ++idle) {
    threadIdx.x = first + (backwards ? 31 - i % 32 : i % 32);
    if (!self().has_ended && self().may_go_on()) swapcontext(&scheduler, &self().context), moved = true, idle = -1;
  }
  return moved;
}

inline void run_cluster(unsigned first_block, bool backwards) {
  constexpr size_t stack_bytes = 1 << 16, guard_bytes = 1024;
  std::unique_ptr<char[]> stacks(new char[cluster.size() * blockDim.x * stack_bytes]);
  char* stack = stacks.get();
  for (Block& block : cluster) {
    block = {std::vector<char>(shared_bytes + guard_bytes, -1), std::vector<Thread>(blockDim.x)};
    for (Thread& thread : block.threads) {
      getcontext(&thread.context);
      thread.context.uc_stack = {stack, 0, stack_bytes}, thread.context.uc_link = &scheduler, stack += stack_bytes;
      makecontext(&thread.context, [] { kernel(), self().has_ended = true; }, 0);
    }
  }
  std::memset(on_chip, -1, shared_bytes + guard_bytes);
  for (size_t running = cluster.size(); running;) {
    bool moved = false;
    for (unsigned i = 0; i < cluster.size(); ++i) {
      enter(backwards ? cluster.size() - 1 - i : i), blockIdx.x = first_block + rank;
      for (bool again = true; again; moved |= again) {
        again = false;
        for (unsigned first = 0; first < blockDim.x; first += 32)
          again |= run_warp(backwards ? blockDim.x - 32 - first : first, backwards);
      }
      if (Block& block = cluster[rank]; !block.memory.empty() && std::ranges::all_of(block.threads, &Thread::has_ended)) {
        require(std::count(on_chip + shared_bytes, on_chip + block.memory.size(), char(-1)) == guard_bytes,
                "a write past the end of shared memory");
        block.memory.clear(), --running;
      }
    }
    require(moved || !under_way.empty(), "every thread waits");
    if (!moved) under_way.front()(), under_way.pop_front();
  }
  require(under_way.empty(), "a copy outlasts its block");
}

inline void launch(Index grid, unsigned block, unsigned blocks_in_cluster, size_t dynamic_bytes, bool backwards,
                   std::function<void()> body) {
  kernel = body, gridDim = grid, blockDim.x = block, shared_bytes = dynamic_bytes;
  cluster.resize(blocks_in_cluster);
  for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y)
    for (unsigned first = 0; first < grid.x; first += blocks_in_cluster) run_cluster(first, backwards);
}

// Every thread of a warp offers a value. The result gives that of any lane, until the warp's next exchange.
template <typename T>
auto exchange(T value) {
  static_assert(sizeof value <= sizeof self().offered[0]);
  int turn = self().exchanges++ % 2;
  std::memcpy(self().offered[turn], &value, sizeof value);
  attend(cluster[rank].warps[threadIdx.x / 32], 32);
  return [warp = &self() - lane(), turn](int from) { return *reinterpret_cast<T*>(warp[from].offered[turn]); };
}
}  // namespace emulated
