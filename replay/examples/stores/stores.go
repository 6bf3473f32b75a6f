// Package stores holds an example schema file for each of five event stores.
package stores

import "embed"

// Files has the schema files, each named after its store.
//
//go:embed *.star
var Files embed.FS
