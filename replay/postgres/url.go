package postgres

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// secretName matches an option that may hold a password, however it is spelt or escaped.
var secretName = regexp.MustCompile(`(?i)pass(wd|word|$)|pwd|%`)

// redact removes the passwords from a URL, and leaves the rest fit to use.
func redact(url string) string {
	scheme, rest, _ := strings.Cut(url, "://")
	if at := strings.LastIndex(rest[:strings.IndexByte(rest+"/", '/')], "@"); at >= 0 {
		user, _, _ := strings.Cut(rest[:at], ":")
		rest = user + rest[at:]
	}
	place, query, _ := strings.Cut(rest, "?")
	options := slices.DeleteFunc(strings.Split(query, "&"), func(option string) bool {
		name, _, _ := strings.Cut(option, "=")
		return secretName.MatchString(name)
	})
	return strings.TrimSuffix(scheme+"://"+place+"?"+strings.Join(options, "&"), "?")
}

// ambiguous reports a URL with an unescaped @ / ? or # in its password, part of which
// would be taken for the host or the database, and so be shown.
func ambiguous(url string) bool {
	_, rest, _ := strings.Cut(url, "://")
	end := strings.IndexAny(rest+"/", "/?#")
	path, query, _ := strings.Cut(rest[end:], "?")
	name, _, _ := strings.Cut(query, "=")
	return strings.Count(rest[:end], "@") > 1 || strings.Contains(path+name, "@")
}

var errBadURL = errors.New("the PostgreSQL URL cannot be read; write it as postgres://user:password@host:port/database?option=value, " +
	"with special characters percent-encoded, and check its options and the PG* variables")
