package bus

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/refold/refold/typedtable"
)

// holdings is the current holders of some resources.
type holdings map[string]holding

func holdingsOf(from typedtable.Reader, resources []string) (holdings, error) {
	held := holdings{}
	for _, resource := range resources {
		if h, found, err := heldResources.Get(from, resource); err != nil {
			return nil, err
		} else if found {
			held[resource] = h
		}
	}
	return held, nil
}

func (held holdings) get(resource string) (holding, bool) {
	h, found := held[resource]
	return h, found
}

// holdingsOverlapping is holdingsOf with every other held resource that overlaps one of them.
func holdingsOverlapping(from typedtable.Reader, resources []string) (holdings, error) {
	held, err := holdingsOf(from, resources)
	if err != nil {
		return nil, err
	}
	for _, resource := range resources {
		if err := held.addRivals(from, resource); err != nil {
			return nil, err
		}
	}
	return held, nil
}

// addRivals reads only the held resources that start as a rival must. One look at the index
// passes over all the prefixes that come before the row which it finds.
func (held holdings) addRivals(from typedtable.Reader, resource string) error {
	next := "" // the first held resource from the last prefix on
	for _, prefix := range rivalPrefixes(resource) {
		if next <= prefix {
			found, err := collect(heldResources.Select(from, heldFrom(prefix, 1)))
			if len(found) == 0 {
				return err
			}
			next = found[0].Resource
		}
		for start := next; start != "" && strings.HasPrefix(start, prefix); {
			var err error
			start, err = held.addRun(from, resource, prefix, start)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// addRun adds the rivals that have a prefix, from some start on. If it comes to a folder that can hold
// none, it returns where to start again. Otherwise it returns "".
func (held holdings) addRun(from typedtable.Reader, resource, prefix, start string) (string, error) {
	for h, err := range heldResources.Select(from, heldFrom(start, 0)) {
		if err != nil || !strings.HasPrefix(h.Resource, prefix) {
			return "", err
		}
		if overlap(resource, h.Resource) {
			held[h.Resource] = h
			continue
		}
		if folder := folderBeyond(resource, h.Resource); folder != "" {
			return folder + string('/'+1), nil
		}
	}
	return "", nil
}

func heldFrom(first string, limit int) typedtable.Query {
	return typedtable.Query{Where: []typedtable.Filter{typedtable.Ge("resource", first)}, Limit: limit}
}

// inOrder returns the holdings of some resources in their order, and then the rest in order of resource.
func (held holdings) inOrder(first []string) []holding {
	var all []holding
	for _, resource := range distinct(slices.Concat(first, slices.Sorted(maps.Keys(held)))) {
		if h, found := held[resource]; found {
			all = append(all, h)
		}
	}
	return all
}

// liveHoldings has the database pass over the ended leases, which stay until they are taken or released.
func liveHoldings(from typedtable.Reader, now time.Time) (holdings, error) {
	held := holdings{}
	for _, live := range []typedtable.Filter{typedtable.Eq[*time.Time]("until", nil), typedtable.Gt("until", now)} {
		for h, err := range heldResources.Select(from, typedtable.Query{Where: []typedtable.Filter{live}}) {
			if err != nil {
				return nil, err
			}
			held[h.Resource] = h
		}
	}
	return held, nil
}
