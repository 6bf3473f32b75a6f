//go:build !unix

package cmd_test

const nobody = 0

func runAs(*process, uint32) {}
