package redact

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf16"
)

// minPart spares the parts of a value that any text might have, such as a brace on a line of its own.
const minPart = 6

// componentMarks restores what JavaScript's encodeURIComponent leaves alone.
var componentMarks = strings.NewReplacer("%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*")

// formsOf lists the ways in which a program is likely to print a value. None is empty.
func formsOf(value string) []string {
	// Code often trims a value, such as one that was read from a file.
	if value = strings.TrimSpace(value); value == "" {
		return nil
	}
	never := func(rune) bool { return false }
	forms := []string{
		value,
		escape(value, '\'', never), // Python's repr, Node's inspect
		escape(value, '"', never),  // JSON.stringify, Go's %q
		escape(value, '"', func(r rune) bool { return r > unicode.MaxASCII }),           // Python's json
		escape(value, '"', func(r rune) bool { return strings.ContainsRune("<>&", r) }), // Go's encoding/json
	}
	// A failed request prints its URL, and a debug log its headers.
	query := url.QueryEscape(value)
	percent := strings.ReplaceAll(query, "+", "%20")
	forms = append(forms, query, percent, strings.ReplaceAll(percent, "%2F", "/"), url.PathEscape(value), url.User(value).String(), componentMarks.Replace(percent))
	if len(value) >= minPart {
		forms = append(forms, base64.RawStdEncoding.EncodeToString([]byte(value)), base64.RawURLEncoding.EncodeToString([]byte(value)))
	}
	// A database's client may print the password of its URL alone.
	if address, err := url.Parse(value); err == nil {
		if password, _ := address.User.Password(); len(password) >= minPart {
			forms = append(forms, password)
		}
	}
	// Any other quoting still leaves the stretches between special characters as they are.
	for _, part := range append(strings.Split(value, "\n"), strings.FieldsFunc(value, mayBeEscaped)...) {
		if part = strings.TrimSpace(part); len(part) >= minPart {
			forms = append(forms, part)
		}
	}
	return forms
}

func mayBeEscaped(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\'' || r == '\\' }

// escape returns what stands between the quotes of a string literal. Runes that are numbered become \uXXXX.
func escape(value string, quote rune, numbered func(rune) bool) string {
	var out strings.Builder
	for _, r := range value {
		switch named := strings.IndexRune("\n\r\t", r); {
		case named >= 0:
			out.WriteString(`\` + "nrt"[named:named+1])
		case r == quote || r == '\\':
			out.WriteString(`\` + string(r))
		case r < ' ' || numbered(r):
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&out, `\u%04x`, unit)
			}
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}
