// In place of PyTorch's headers: the types that kernels take from them, laid out as PyTorch's are.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

namespace at {
using Half = __half;
using BFloat16 = __nv_bfloat16;
template <typename Value> struct Widened { using type = Value; };
template <> struct Widened<Half> { using type = float; };
template <> struct Widened<BFloat16> { using type = float; };
template <typename Value> using opmath_type = typename Widened<Value>::type;
template <typename Value, bool> using acc_type = opmath_type<Value>;

template <typename Value> struct DefaultPtrTraits { using PtrType = Value*; };
template <typename Value> struct RestrictPtrTraits { using PtrType = Value* __restrict__; };

template <typename Value, int Rank, template <typename> class Traits = DefaultPtrTraits, typename Index = int64_t>
struct TensorAccessor {
  typename Traits<Value>::PtrType data_;
  const Index *sizes_, *strides_;
  __host__ __device__ Value* data() const { return data_; }
  __host__ __device__ Index size(Index axis) const { return sizes_[axis]; }
  __host__ __device__ Index stride(Index axis) const { return strides_[axis]; }
  __host__ __device__ decltype(auto) operator[](Index at) const {
    if constexpr (Rank == 1) return data_[at * *strides_];
    else return TensorAccessor<Value, Rank - 1, Traits, Index>{data_ + at * *strides_, sizes_ + 1, strides_ + 1};
  }
};

template <typename Value, int Rank, template <typename> class Traits = DefaultPtrTraits, typename Index = int64_t>
struct GenericPackedTensorAccessor {
  typename Traits<Value>::PtrType data_;
  Index sizes_[Rank], strides_[Rank];
  __host__ __device__ Value* data() const { return data_; }
  __host__ __device__ Index size(Index axis) const { return sizes_[axis]; }
  __host__ __device__ Index stride(Index axis) const { return strides_[axis]; }
  __host__ __device__ decltype(auto) operator[](Index at) const {
    return TensorAccessor<Value, Rank, Traits, Index>{data_, sizes_, strides_}[at];
  }
};

template <typename Value, int Rank, template <typename> class Traits = DefaultPtrTraits, typename Index = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<Value, Rank, Traits, Index>;
template <typename Value, int Rank, template <typename> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = PackedTensorAccessor<Value, Rank, Traits, int32_t>;
template <typename Value, int Rank, template <typename> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = PackedTensorAccessor<Value, Rank, Traits, int64_t>;
}  // namespace at
namespace c10 { using namespace at; }
namespace torch { using namespace at; }

