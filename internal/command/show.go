package command

import (
	"strconv"
	"strings"
	"time"

	"github.com/bivyfn/bivy/api"
)

// show prints the result of a read, as JSON or as text.
func show[T any](x *execution, value T, err error, asJSON bool, text func(T)) error {
	if err != nil {
		return err
	}
	if asJSON {
		return x.PrintJSON(value)
	}
	text(value)
	return nil
}

// namespacedTable prints a table whose first column is the namespace, and leaves that out if there can be only one.
func (x *execution) namespacedTable(rows [][]string) {
	if x.client.Namespace() != api.AllNamespaces {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	x.Table(rows)
}

func metadataFields(o api.Object) [][]string {
	m := o.Meta()
	return [][]string{
		{"Name", m.Name}, {"Namespace", m.Namespace}, {"Project", m.Project},
		{"Created", timestamp(m.CreatedAt)}, {"Updated", timestamp(m.UpdatedAt)},
	}
}

func versionNumber(number int) string {
	if number == 0 {
		return ""
	}
	return strconv.Itoa(number)
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}

func shortID(id string) string { return id[:min(len(id), 8)] }

func indent(text string) string {
	return "  " + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n  ")
}
