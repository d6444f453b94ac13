"""Turns a tuning problem in the T1 format, which Kernel Tuner and KTT read, into a spec."""
