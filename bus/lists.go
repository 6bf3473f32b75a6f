package bus

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// readList reads a list, and drops its repeats once it is long. If more than limit items
// are left it stops at once, so that a vast list is refused before it has been held.
func readList[T comparable](d *jsontext.Decoder, limit int, limitName string, readItem func() (T, error)) ([]T, error) {
	opening, err := d.ReadToken()
	if err != nil {
		return nil, err
	}
	if opening.Kind() != '[' {
		return nil, misplaced(opening, "a list")
	}
	list := []T{}
	for d.PeekKind() != ']' {
		item, err := readItem()
		if err != nil {
			return nil, err
		}
		list = append(list, item)
		if len(list) <= 2*limit {
			continue
		}
		list = distinct(list)
		if len(list) > limit {
			return nil, fmt.Errorf("the list is over the limit of %s", limitName)
		}
	}
	_, err = d.ReadToken()
	return list, err
}

func readString(d *jsontext.Decoder) (string, error) {
	token, err := d.ReadToken()
	if err != nil {
		return "", err
	}
	if token.Kind() != '"' {
		return "", misplaced(token, "a string")
	}
	return token.String(), nil
}

// agentsForm is a message's recipients, or its mentions. Its limit leaves room for names
// that turn out to be the same, and the exact one is applied once they are normalised.
type agentsForm []string

func (l *agentsForm) UnmarshalJSONFrom(d *jsontext.Decoder) (err error) {
	*l, err = readList(d, 10*maxRecipients, "10,000 recipients", func() (string, error) { return readString(d) })
	return err
}

type resourcesForm []string

func (l *resourcesForm) UnmarshalJSONFrom(d *jsontext.Decoder) (err error) {
	*l, err = readList(d, maxListed, "1,000,000 resources in a release, or 32 in a claim", func() (string, error) { return readString(d) })
	return err
}

type seqsForm []int64

func (l *seqsForm) UnmarshalJSONFrom(d *jsontext.Decoder) (err error) {
	*l, err = readList(d, maxListed, "1,000,000 answers", func() (int64, error) {
		var seq seqForm
		err := seq.UnmarshalJSONFrom(d)
		return int64(seq), err
	})
	return err
}
