// Texture objects: one for each address and shape, or one for each shape over a copy in a CUDA array.
// They last as long as the launcher, since a launch may still read one.
class Textures {
 public:
  struct Codes { unsigned is_copy, lanes, format, address, filter, flags, layered; };

  ~Textures() {
    for (auto& [key, made] : made_) {
      if (made.handle) cuTexObjectDestroy(made.handle);
      if (made.array) cuArrayDestroy(made.array);
    }
  }

  CUresult get(CUtexObject& handle, int which, Codes codes, const Extent& extent, CUdeviceptr array, CUstream stream) {
    Relaxed relaxed;
    std::uint64_t width = extent.sizes[0], height = extent.sizes[1], depth = extent.sizes[2];
    if (codes.layered && !depth) std::swap(height, depth);  // Layers always count as the depth.
    Made& made = made_[{std::uint64_t(which), codes.is_copy ? 0 : array, width, height, depth}];
    if (codes.is_copy && !made.array) {
      const CUDA_ARRAY3D_DESCRIPTOR wanted{width, height, depth, CUarray_format(codes.format), codes.lanes, codes.layered};
      if (CUresult error = cuArray3DCreate(&made.array, &wanted)) return error;
    }
    const size_t row_bytes = width * codes.lanes * extent.item_bytes;
    if (!made.handle) {
      CUDA_RESOURCE_DESC resource;
      std::memset(&resource, 0, sizeof resource);
      resource.resType = made.array ? CU_RESOURCE_TYPE_ARRAY : height ? CU_RESOURCE_TYPE_PITCH2D : CU_RESOURCE_TYPE_LINEAR;
      if (made.array) resource.res.array.hArray = made.array;
      else if (height) resource.res.pitch2D = {array, CUarray_format(codes.format), codes.lanes, width, height, row_bytes};
      else resource.res.linear = {array, CUarray_format(codes.format), codes.lanes, row_bytes};
      CUDA_TEXTURE_DESC reading{};
      for (CUaddress_mode& mode : reading.addressMode) mode = CUaddress_mode(codes.address);
      reading.filterMode = CUfilter_mode(codes.filter), reading.flags = codes.flags;
      if (CUresult error = cuTexObjectCreate(&made.handle, &resource, &reading, nullptr)) return error;
    }
    handle = made.handle;
    if (!made.array) return CUDA_SUCCESS;
    CUDA_MEMCPY3D copy{};
    copy.srcMemoryType = CU_MEMORYTYPE_DEVICE, copy.srcDevice = array;
    copy.dstMemoryType = CU_MEMORYTYPE_ARRAY, copy.dstArray = made.array;
    copy.srcPitch = copy.WidthInBytes = row_bytes, copy.srcHeight = copy.Height = height ? height : 1;
    copy.Depth = depth ? depth : 1;
    return cuMemcpy3DAsync(&copy, stream);
  }

 private:
  struct Made { CUarray array = nullptr; CUtexObject handle = 0; };
  std::map<std::array<std::uint64_t, 5>, Made> made_;
};
