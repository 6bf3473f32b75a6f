package replay

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/link"
	"github.com/refold/refold/internal/sqlite"
	"github.com/refold/refold/replay/internal/catalog"
)

var (
	urlScheme   = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]+)://`)
	keywordForm = regexp.MustCompile(`(^|\s)(host|dbname|password)=`)
)

// driverFor never repeats a target that is not a path, which may hold a password.
func driverFor(target string, schema *catalog.Schema, other Backend) (backend.Driver, error) {
	scheme := urlScheme.FindStringSubmatch(target)
	switch {
	case keywordForm.MatchString(target) && scheme == nil:
		return nil, errors.New("give a PostgreSQL database as a postgres:// URL, not as keywords")
	case scheme == nil:
		return sqlite.Open, nil
	case scheme[1] != "postgres" && scheme[1] != "postgresql":
		return nil, fmt.Errorf("%s:// is not supported; give a SQLite path or a postgres:// URL", scheme[1])
	case schema.Own() == nil:
		return nil, errors.New("only a SQLite log can be adopted; give its path")
	case other == nil:
		return nil, errors.New("this program has no PostgreSQL back end; " +
			"import refold's replay/postgres and set Backend: postgres.Backend() in the options")
	}
	return link.Open(other), nil
}
