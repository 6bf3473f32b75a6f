package typedtable

import (
	"maps"
	"reflect"
	"slices"

	"github.com/refold/refold/internal/table"
)

// census finds the members of a payload's type that no payload has. It is a table.Census.
type census struct {
	root   *form
	tidier tidier
	met    map[*formMember]bool
	others map[*form]map[string]bool // the names that matched no member
}

// NewCensus starts a census of the codec's last column, which is a payload's.
func (c *codec) NewCensus() table.Census {
	const maxOthers = 1000
	n := &census{met: map[*formMember]bool{}, others: map[*form]map[string]bool{}}
	n.root = planForm(c.fields[len(c.fields)-1].goType, map[reflect.Type]*form{})
	n.tidier.meet = func(within *form, name string, member *formMember) {
		if n.others[within] == nil {
			n.others[within] = map[string]bool{}
		}
		if member != nil {
			n.met[member] = true
		} else if len(n.others[within]) < maxOthers {
			n.others[within][name] = true
		}
	}
	return n
}

func (n *census) Add(payload string) (complete bool) {
	before := len(n.met)
	_ = n.tidier.tidyAll([]byte(payload), n.root) // A replay reports a payload that cannot be read.
	return (len(n.met) > before || before == 0) && len(n.Absent()) == 0
}

func (n *census) Absent() []table.AbsentMember { return n.absentWithin(n.root, "", map[*form]bool{}) }

// absentWithin leaves out what lies inside an absent member.
func (n *census) absentWithin(f *form, path string, visited map[*form]bool) []table.AbsentMember {
	if f == nil || visited[f] || f.kind == reflect.Invalid {
		return nil
	}
	visited[f] = true
	absent := n.absentWithin(f.element, path, visited)
	for _, m := range f.members {
		if first, _ := f.match(m.name); first != m {
			continue // A field of the outer struct hides it.
		}
		if n.met[m] {
			absent = append(absent, n.absentWithin(m.form, path+m.name+".", visited)...)
		} else {
			absent = append(absent, table.AbsentMember{Parent: path, Name: m.name, Others: slices.Sorted(maps.Keys(n.others[f]))})
		}
	}
	return absent
}
