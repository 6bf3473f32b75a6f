// Package sqlite is the SQLite back end, on go-sqlite3.
package sqlite
