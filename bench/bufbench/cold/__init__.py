"""Runs whose reads reach the disk: --cold and --disk-latency.

disk        the directory for the data, and the proof that reads from it can be cold
volume      an emulated disk with a given latency
cache       taking files out of the kernel's cache, and counting what is read in spite of it
turns       turns of whole transactions, between which the cache is emptied
"""
