from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="halving",
    ext_modules=[CUDAExtension("halving", ["operator.cpp", "halve.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
