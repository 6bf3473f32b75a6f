//go:build !cgo

package sqlite

// Open stops the build, with a name that says why. Without cgo, go-sqlite3 would
// compile to a stub that fails only when a program opens a database.
var Open = refold_needs_cgo_for_SQLite__install_a_C_compiler_and_set_CGO_ENABLED_to_1
