package hcltext

import (
	"errors"
	"math"
	"math/big"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// Printing a number, which hashing and comparing also do, takes time by the square of its digits.
const maxDigits = 1000

var (
	errNumber         = errors.New("a number must be 0 or between 1e-308 and 1e308 in size, and have at most 1,000 digits")
	smallest, largest = cty.MustParseNumberVal("1e-308").AsBigFloat(), cty.MustParseNumberVal("1e308").AsBigFloat()
)

func checkNumber(value cty.Value) error {
	size := new(big.Float).Abs(value.AsBigFloat())
	if size.Sign() != 0 && !size.IsInf() && (size.Cmp(smallest) < 0 || size.Cmp(largest) > 0) {
		return errNumber
	}
	return nil
}

// checkNumberText passes what is no number, for its reader to report.
func checkNumberText(text string) error {
	if len(text) > maxDigits {
		return errNumber
	}
	value, err := cty.ParseNumberVal(text)
	if err != nil {
		return nil
	}
	return checkNumber(value)
}

// checkAsNumber is for a value that is about to be converted to a number.
func checkAsNumber(value cty.Value) error {
	if value.Type() != cty.String || value.IsNull() || !value.IsKnown() {
		return nil
	}
	return checkNumberText(value.AsString())
}

// Convert is convert.Convert, but refuses text that would become too large a number.
func Convert(value cty.Value, want cty.Type) (cty.Value, error) {
	if err := checkConversion(value, want); err != nil {
		return cty.NilVal, err
	}
	return convert.Convert(value, want)
}

func checkConversion(value cty.Value, want cty.Type) error {
	if want == cty.Number {
		return checkAsNumber(value)
	}
	if value.IsNull() || !value.IsKnown() || !value.CanIterateElements() {
		return nil
	}
	for i, it := 0, value.ElementIterator(); it.Next(); i++ {
		key, element := it.Element()
		inner := cty.DynamicPseudoType
		switch {
		case want.IsCollectionType():
			inner = want.ElementType()
		case want.IsTupleType() && i < want.Length():
			inner = want.TupleElementType(i)
		case want.IsObjectType() && key.Type() == cty.String && !key.IsNull() && key.IsKnown() && want.HasAttribute(key.AsString()):
			inner = want.AttributeType(key.AsString())
		}
		if err := checkConversion(element, inner); err != nil {
			return err
		}
	}
	return nil
}

// ParseSize reads a number of bytes above zero, such as "1000", "1.5MB" or "32MiB". Flags take the same notation as specs.
func ParseSize(text string) (bytes int64, ok bool) {
	size, err := humanize.ParseBytes(text)
	// ParseBytes drops commas, which would read "1,5MB" as 15 MB.
	return int64(size), err == nil && size > 0 && size <= math.MaxInt64 && !strings.Contains(text, ",")
}
