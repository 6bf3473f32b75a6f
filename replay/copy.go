package replay

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/refold/refold/internal/backend"
	"github.com/refold/refold/internal/data"
	"github.com/refold/refold/internal/pipeline"
)

// CopyOptions says where a copy's history ends. The zero value copies all of it.
type CopyOptions struct {
	// Until, if set, is the last seq to copy.
	Until *int64
	// UntilTime, if set, stops before the first record that is later.
	UntilTime time.Time
}

// Copy writes history, up to some point, to a new SQLite file, and builds fresh
// projections there: a complete, working store as of then. It reads only history,
// so it also rescues a store whose projection tables are corrupt. Skipped records
// and other programs' kinds are copied. An application's own tables are not.
//
// Copy never overwrites a file, and path appears only when it is complete.
func (s *Store) Copy(ctx context.Context, path string, options CopyOptions) (Report, error) {
	start := time.Now()
	if urlScheme.MatchString(path) {
		return Report{}, errors.New("a copy is a SQLite file; give its path")
	}
	for _, name := range []string{path, path + "-wal", path + "-journal"} {
		if _, err := os.Lstat(name); err == nil {
			return Report{}, fmt.Errorf("%s: %w; give a new path", name, fs.ErrExist)
		}
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return Report{}, fmt.Errorf("%w; create the folder of %s first", err, path)
	}
	partial := path + ".partial-" + rand.Text()[:8]
	defer func() {
		for _, suffix := range []string{"", "-wal", "-shm", "-journal"} {
			_ = os.Remove(partial + suffix)
		}
	}()
	report, err := s.copyTo(ctx, partial, options)
	if err == nil {
		err = rename(partial, path)
	}
	if err != nil {
		return Report{}, err
	}
	report.Seconds = time.Since(start).Seconds()
	return report, nil
}

// rename is os.Rename that never replaces a file.
func rename(from, to string) error {
	if err := os.Link(from, to); err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	// The file system has no links, so claim the name first.
	claim, err := os.OpenFile(to, os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(claim.Close(), os.Rename(from, to))
}

func (s *Store) copyTo(ctx context.Context, path string, options CopyOptions) (_ Report, err error) {
	settings := s.options
	settings.ReadOnly, settings.RelaxedSync = false, false
	dest, err := connect(ctx, path, s.compiled, settings, true)
	if err != nil {
		return Report{}, err
	}
	defer func() { err = errors.Join(err, dest.Close()) }()
	err = s.transact(ctx, backend.Snapshot, func(from *session) error {
		until, err := from.lastSeq(options)
		if err != nil {
			return err
		}
		return dest.turn(ctx, backend.Bulk, func(to backend.Tx) error { return from.copyHistory(&session{Store: dest, ctx: ctx, tx: to}, until) })
	})
	if err == nil {
		err = dest.db.Prepare(ctx) // only now, so that history is written once
	}
	if err != nil {
		return Report{}, err
	}
	return dest.Rebuild(ctx, RebuildOptions{})
}

func (t *session) lastSeq(options CopyOptions) (int64, error) {
	until := t.head
	if options.Until != nil {
		until = min(until, *options.Until)
	}
	if options.UntilTime.IsZero() {
		return until, nil
	}
	if t.layout.Adopted && t.schema.Log.Time == "" {
		return 0, errors.New("the log declares no time column; stop at a seq instead")
	}
	return t.history.LastBy(t.tx, &t.stored, options.UntilTime, until)
}

func (t *session) copyHistory(to *session, until int64) error {
	if err := migrate(to.tx, 0); err != nil {
		return err
	}
	c := t.catalog.clone()
	c.Adopted, c.Scratch, c.Projections = t.layout.Adopted, nil, map[string]projectionEntry{}
	c.Skipped = slices.DeleteFunc(c.Skipped, func(seq int64) bool { return seq > until })
	for _, name := range slices.Sorted(maps.Keys(c.Tables)) {
		shape := c.Tables[name].Shape
		err := to.tx.Create(shape)
		if err == nil {
			err = t.copyRows(to.tx, shape, "t.", until)
		}
		if err == nil {
			err = to.tx.Seal(shape)
		}
		if err != nil {
			return err
		}
	}
	if t.layout.Adopted {
		if err := t.copyAdopted(to.tx, until); err != nil {
			return err
		}
	}
	return to.save(c)
}

func (t *session) copyAdopted(to backend.Tx, until int64) error {
	for name, position := range t.layout.Sources {
		shape := &data.Shape{Name: name, Keys: 1, Columns: []data.Column{{Name: position}}}
		for _, c := range t.tables[name].Columns {
			if !c.Generated && !strings.EqualFold(c.Name, position) {
				shape.Columns = append(shape.Columns, data.Column{Name: c.Name})
			}
		}
		if err := to.Exec(t.tables[name].Definition); err != nil {
			return err
		}
		if err := t.copyRows(to, shape, "+t.", until); err != nil { // the plus stops the driver's conversions
			return err
		}
	}
	return nil
}

// copyRows copies a table whose first column is the seq.
func (t *session) copyRows(to backend.Tx, shape *data.Shape, prefix string, until int64) error {
	seq := "t." + backend.Quote(shape.Columns[0].Name)
	sql := "SELECT " + backend.List(prefix, shape.Names()) + " FROM " + backend.Quote(shape.Name) + " t WHERE " + seq + " <= $1 ORDER BY " + seq
	var (
		rows   data.Batch
		packed []byte
	)
	for row, err := range pipeline.ReadAhead(t.tx.Stream(sql, data.Int(until))) {
		if err != nil {
			return err
		}
		packed = data.PackAll(packed[:0], row)
		if rows.Add(packed, 0, data.Origin{Seq: row[0].Int}); rows.Size() >= maxHistoryBytes {
			if err := to.Write(data.Change{Table: shape, Rows: rows.TakeAndRefill()}); err != nil {
				return err
			}
		}
	}
	return to.Write(data.Change{Table: shape, Rows: &rows})
}
