// The memory of the workspaces. Launches in one stream take turns, but graphs and other streams may run beside them,
// so each has its own. It lasts as long as the launcher, since a launch or a graph may still use it.
class Workspaces {
 public:
  ~Workspaces() {
    for (CUdeviceptr address : all_) cuMemFree(address);
  }

  CUresult get(CUdeviceptr& address, int which, size_t bytes, CUstream stream) {
    CUstreamCaptureStatus capturing;
    cuuint64_t graph = 0;
#if CUDA_VERSION >= 13000
    if (CUresult error = cuStreamGetCaptureInfo(stream, &capturing, &graph, nullptr, nullptr, nullptr, nullptr)) return error;
#else
    if (CUresult error = cuStreamGetCaptureInfo(stream, &capturing, &graph, nullptr, nullptr, nullptr)) return error;
#endif
    Held& held = held_[{std::uint64_t(which), reinterpret_cast<std::uintptr_t>(stream), capturing ? graph + 1 : 0}];
    if (held.bytes < bytes) {
      Relaxed relaxed;
      bytes = std::max(bytes, 2 * held.bytes);  // So that what is outgrown never adds up to more than this.
      if (CUresult error = cuMemAlloc(&address, bytes)) return error;
      all_.push_back(address), held = {address, bytes};
    }
    address = held.address;
    return CUDA_SUCCESS;
  }

 private:
  struct Held { CUdeviceptr address = 0; size_t bytes = 0; };
  std::map<std::array<std::uint64_t, 3>, Held> held_;
  std::vector<CUdeviceptr> all_;
};
