//go:build !unix

package main

import "os"

// peakMiB is 0, since this system does not report a finished process's memory.
func peakMiB(*os.ProcessState) int64 { return 0 }
