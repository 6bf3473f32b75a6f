package schemafile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/refold/refold/capability"
	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/fold"
	"github.com/refold/refold/replay"
)

// Infer returns a schema whose external tables are all those of two databases. Open live with it, read-only
// and with rebuilt as the AgainstTarget, to compare the tables of the same name by their primary keys. A
// comparison names any that it cannot compare in its warnings. Of the options it uses Backend and Timeout.
func Infer(ctx context.Context, live, rebuilt string, options replay.Options) (replay.Schema, error) {
	var schema replay.Schema
	err := withSurvey(ctx, live, options, func(ofLive *survey) error {
		return withSurvey(ctx, rebuilt, options, func(ofCopy *survey) (err error) {
			schema, err = (&inference{live: ofLive, copy: ofCopy}).schema()
			return err
		})
	})
	return schema, err
}

// inference declares the tables of two databases as a schema file would.
type inference struct {
	live, copy *survey
	logTable   string // by its dotted name, or "" if none was found
}

func (in *inference) schema() (replay.Schema, error) {
	names, err := in.listTables()
	if err != nil {
		return replay.Schema{}, err
	}
	log, err := in.findLog()
	if err != nil {
		return replay.Schema{}, err
	}
	var holders []*fold.Projection
	for _, name := range names {
		t, err := in.declare(name)
		if err != nil {
			return replay.Schema{}, fmt.Errorf("the table %s: %w", name, err)
		}
		if t != nil {
			holders = append(holders, holderOf(t, holders))
		}
	}
	if holders == nil {
		return replay.Schema{}, backend.Incompatible("neither database has a table that this user can read; check their names")
	}
	return publicSchema("against", log, nil, holders), nil
}

// listTables names each table of either database once. SQLite takes a name in any case, so a server's spelling comes first.
func (in *inference) listTables() ([]string, error) {
	first, second := in.live, in.copy
	if !first.server && second.server {
		first, second = second, first
	}
	names, firstErr := first.listTables()
	others, secondErr := second.listTables()
	for _, name := range others {
		isSame := func(other string) bool { return other == name || !second.server && strings.EqualFold(other, name) }
		if !slices.ContainsFunc(names, isSame) {
			names = append(names, name)
		}
	}
	return names, cmp.Or(firstErr, secondErr)
}

var logName = regexp.MustCompile(`(?i)(event|message|journal|history|ledger|event_?store|(^|_|event)log)s?$`)

// isLikely reports whether a candidate has more of a log than a key and a column such as name or type.
func (c candidate) isLikely() bool {
	l := c.layout
	hasPosition := slices.ContainsFunc(l.positions, func(column string) bool { return lettersOf(column) != `"id"` && column != "rowid" })
	return l.store != "" || isOwnHeader(c.table, l) || logName.MatchString(plainTableName(c.table)) || hasPosition && l.data != ""
}

// findLog returns the log whose heads are to be compared. Unlike Init, it has no one to check a guess, so it
// takes only a likely one. With none, it returns a log that is always empty.
func (in *inference) findLog() (capability.Log, error) {
	s := in.live
	candidates, err := s.candidatesAmong(s.sources)
	if err != nil {
		return capability.Log{}, err
	}
	for _, c := range candidates {
		s.layout = c.layout
		if !c.isLikely() {
			continue
		}
		if err := s.choosePosition(); err != nil {
			return capability.Log{}, err
		}
		if l := s.layout; l.position != "" && s.canRead(l) {
			in.logTable = dottedName(c.table)
			return logOf(l.source, l.position, l.where()), nil
		}
	}
	return logOf("(SELECT 1 AS seq) no_log", "seq", "1 = 0"), nil
}

// canRead is false for a table that only looks as if it had a known layout.
func (s *survey) canRead(l layout) bool {
	_, err := s.db.Attempt("SELECT " + l.position + " FROM " + l.source + " WHERE " + cmp.Or(l.where(), "TRUE") + " LIMIT 0")
	return err == nil
}

// logOf describes a log of which only the head is read, so there is no need to wait for its writers.
func logOf(source, position, where string) capability.Log {
	return capability.Log{Source: source, Select: "NULL", Position: position, Kind: "NULL", Where: where, Ordered: true, IgnoreUndeclared: true}
}

// namePart finds the name of a schema or of a table, quoted or not.
var namePart = regexp.MustCompile(`"(?:[^"]|"")*"|[^."]+`)

// dottedName returns a table's name as a schema file would give it.
func dottedName(source string) string {
	parts := namePart.FindAllString(source, -1)
	for i, part := range parts {
		if part[0] == '"' {
			parts[i] = strings.ReplaceAll(part[1:len(part)-1], `""`, `"`)
		}
	}
	return strings.Join(parts, ".")
}

// listTables leaves out refold's own bookkeeping. It notes those that cannot be read.
func (s *survey) listTables() (names []string, err error) {
	s.sources, err = s.db.Sources()
	if err != nil {
		return nil, err
	}
	s.sources = slices.DeleteFunc(s.sources, func(source string) bool {
		return s.isElsewhere(source) || strings.HasPrefix(plainTableName(source), backend.OwnPrefix)
	})
	for _, source := range s.sources {
		names = append(names, dottedName(source))
		_, err := s.db.Attempt("SELECT * FROM " + source + " h LIMIT 0")
		if _, isRejected := errors.AsType[backend.Rejection](err); isRejected {
			s.unreadable = append(s.unreadable, dottedName(source))
		} else if err != nil {
			return nil, err
		}
	}
	return names, nil
}

// isElsewhere reports whether a table is outside the schemas that the URL asks for, if it asks for any.
func (s *survey) isElsewhere(source string) bool {
	return len(namePart.FindAllString(source, -1)) > 1 && strings.Contains(s.name, "search_path")
}
