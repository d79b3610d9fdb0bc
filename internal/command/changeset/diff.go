package changeset

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/bivyfn/bivy/api"
)

// FieldChange is one setting before and after. An empty side is unset.
type FieldChange struct {
	Field string `json:"field"`
	Old   string `json:"old,omitempty"`
	New   string `json:"new,omitempty"`
}

// Diff lists the settings in which two objects differ. Either may be nil.
func Diff(before, after api.Object) []FieldChange {
	old, updated := Settings(before), Settings(after)
	all := maps.Clone(old)
	maps.Copy(all, updated)
	var changes []FieldChange
	for _, field := range slices.Sorted(maps.Keys(all)) {
		if old[field] != updated[field] {
			changes = append(changes, FieldChange{field, old[field], updated[field]})
		}
	}
	return changes
}

// Settings gives an object's project and spec by dotted path. Strings are quoted.
func Settings(o api.Object) map[string]string {
	fields := map[string]string{}
	if o == nil {
		return fields
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(mustJSON(api.SpecOf(o))))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		panic(err) // It was encoded just above.
	}
	flatten(fields, "", tree)
	if project := o.Meta().Project; project != "" {
		fields["project"] = strconv.Quote(project)
	}
	return fields
}

// mustJSON encodes a value of the api package, none of which can fail to encode.
func mustJSON(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

func flatten(fields map[string]string, path string, value any) {
	switch value := value.(type) {
	case nil:
	case string:
		fields[path] = strconv.Quote(value)
	case []any:
		for i, item := range value {
			flatten(fields, fmt.Sprintf("%s[%d]", path, i), item)
		}
	case map[string]any:
		if path != "" {
			path += "."
		}
		if checksum, isArchive := value["checksum"].(map[string]any); isArchive {
			value = archiveSettings(value, checksum)
		}
		for name, item := range value {
			flatten(fields, path+name, item)
		}
	default:
		fields[path] = fmt.Sprint(value)
	}
}

// archiveSettings lets the checksum stand for the content, however that travelled.
func archiveSettings(archive, checksum map[string]any) map[string]any {
	sum := api.Checksum{Type: api.ChecksumType(fmt.Sprint(checksum["type"])), Sum: fmt.Sprint(checksum["sum"])}
	settings := map[string]any{"checksum": sum.String()}
	if archive["url"] != api.UploadedArchive(sum).URL {
		settings["url"] = archive["url"]
	}
	return settings
}

// Fields lists what the step changes. A deletion has none.
func (s Step) Fields() []FieldChange {
	if s.After == nil {
		return nil
	}
	return Diff(s.Before, s.After)
}
