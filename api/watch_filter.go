package api

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/go-bexpr/grammar"
)

const (
	// maxFilterSteps bounds the parser, whose work grows exponentially with nested brackets.
	maxFilterSteps = 500_000
	// maxFilterLoops bounds the nesting of any and all, since each level multiplies the work per event.
	maxFilterLoops = 3
)

func (c *checker) filter(text string) {
	if text == "" {
		return
	}
	if len(text) > maxText {
		c.fail("filter", "is longer than %d bytes", maxText)
		return
	}
	tree, err := grammar.Parse("", []byte(text), grammar.MaxExpressions(maxFilterSteps))
	if err == nil {
		err = checkFilter(tree, 0)
	} else if strings.Contains(err.Error(), "max number of expres") { // the parser exports no error for it
		err = errors.New("its brackets nest too deeply")
	}
	if err != nil {
		c.fail("filter", "is not a valid filter expression: %.300s", strings.Join(strings.Fields(err.Error()), " "))
	}
}

// checkFilter finds what go-bexpr would complain about only when an event comes.
func checkFilter(tree any, loops int) error {
	switch node := tree.(type) {
	case *grammar.UnaryExpression:
		return checkFilter(node.Operand, loops)
	case *grammar.BinaryExpression:
		return errors.Join(checkFilter(node.Left, loops), checkFilter(node.Right, loops))
	case *grammar.CollectionExpression:
		if loops == maxFilterLoops {
			return fmt.Errorf("any and all nest more than %d deep", maxFilterLoops)
		}
		return checkFilter(node.Inner, loops+1)
	case *grammar.MatchExpression:
		if node.Operator == grammar.MatchMatches || node.Operator == grammar.MatchNotMatches {
			_, err := regexp.Compile(node.Value.Raw)
			return err
		}
	}
	return nil
}
