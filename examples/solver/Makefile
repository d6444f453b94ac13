NVCC ?= nvcc
NVCCFLAGS ?= -O2 -arch=native

solver: src/main.o src/relax.o src/total.o
	$(NVCC) $(NVCCFLAGS) $^ -o $@

%.o: %.cu include/sizes.h
	$(NVCC) $(NVCCFLAGS) -Iinclude -c $< -o $@
