// Package hcltext parses the HCL and JSON that users write: specs, variables and settings.
// It refuses what would take too long to evaluate.
package hcltext

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"

	"github.com/bivyfn/bivy/internal/textfile"
)

// Parsing and evaluating recurse, and a stack overflow cannot be recovered from.
const (
	maxNesting   = 100
	maxOperators = 20_000
)

// maxJoining bounds the bytes that the parser copies as it joins the pieces of strings, one piece at a time.
const maxJoining = 500_000_000

var errJoining = errors.New("strings have too many lines, or % and $ signs, for their length. " +
	"A file may hold about 5,000 lines of 40 bytes in one string; read a longer text with file()")

var errTooDeep = fmt.Errorf("it is nested more than %d levels deep", maxNesting)

func refusal(at hcl.Range, err error) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Over a limit", Detail: err.Error() + ".", Subject: &at}}
}

// Parse reads a file's text, and adds steps in proportion to it. The body is nil after a mistake.
func (b *Budget) Parse(filename string, src []byte) (*hclsyntax.Body, hcl.Diagnostics) {
	b.earned += len(src)
	if diags := checkTokens(filename, src); diags != nil {
		return nil, diags
	}
	file, diags := hclsyntax.ParseConfig(src, filename, hcl.InitialPos)
	if diags.HasErrors() {
		if first := diags[0]; first.Subject != nil && paddedHeredoc.Match(src[min(first.Subject.Start.Byte, len(src)):]) {
			first.Summary, first.Detail = "Invalid heredoc", "Remove the spaces at the end of this line."
			diags = diags[:1]
		}
		return nil, diags
	}
	return file.Body.(*hclsyntax.Body), diags
}

// paddedHeredoc is a mistake that cannot be seen, and that HCL calls an invalid expression.
var paddedHeredoc = regexp.MustCompile(`^<<-?[\w-]+[ \t]+\n`)

// ParseExpression is Parse for one expression.
func ParseExpression(name string, src []byte) (hclsyntax.Expression, hcl.Diagnostics) {
	if diags := checkTokens(name, src); diags != nil {
		return nil, diags
	}
	return hclsyntax.ParseExpression(src, name, hcl.InitialPos)
}

// ParseJSON is Parse for JSON.
func (b *Budget) ParseJSON(filename string, src []byte) (hcl.Body, hcl.Diagnostics) {
	b.earned += len(src)
	if _, offset, err := scanJSON(src); err != nil {
		pos := hcl.Pos{Byte: offset, Line: 1 + bytes.Count(src[:offset], []byte("\n")), Column: 1}
		diags := refusal(hcl.Range{Filename: filename, Start: pos, End: pos}, err)
		if _, invalid := errors.AsType[*json.SyntaxError](err); invalid {
			diags[0].Summary = "Invalid JSON"
		}
		return nil, diags
	}
	file, diags := hcljson.Parse(src, filename)
	if diags.HasErrors() {
		return nil, diags
	}
	return file.Body, diags
}

// DecodeFile reads a file of settings, which has no variables or functions, into a struct with hcl tags.
// blocks has more such structs, for optional blocks that target lacks, by name.
func DecodeFile(path string, target any, blocks map[string]any) error {
	src, err := textfile.Read(path)
	if err != nil {
		return err
	}
	var b Budget
	body, diags := b.Parse(path, src)
	if body != nil {
		if diags = b.settle(body); !diags.HasErrors() {
			diags = decode(body, target, blocks)
		}
	}
	return errors.Join(diags.Errs()...)
}

func decode(body hcl.Body, target any, blocks map[string]any) hcl.Diagnostics {
	var schema hcl.BodySchema
	for name := range blocks {
		schema.Blocks = append(schema.Blocks, hcl.BlockHeaderSchema{Type: name})
	}
	content, rest, diags := body.PartialContent(&schema)
	seen := map[string]bool{}
	for _, block := range content.Blocks {
		if seen[block.Type] {
			diags = append(diags, &hcl.Diagnostic{
				Severity: hcl.DiagError, Summary: "Duplicate " + block.Type + " block", Detail: "Only one is allowed in a file.", Subject: &block.DefRange,
			})
		}
		seen[block.Type] = true
		diags = append(diags, gohcl.DecodeBody(block.Body, nil, blocks[block.Type])...)
	}
	return append(diags, gohcl.DecodeBody(rest, nil, target)...)
}

// settle replaces each expression with its value. It leaves those with other mistakes for the decoder to report.
func (b *Budget) settle(body *hclsyntax.Body) hcl.Diagnostics {
	for _, attribute := range body.Attributes {
		value, diags := b.Value(attribute.Expr, nil)
		if b.refusal != nil {
			return b.refusal
		}
		if !diags.HasErrors() {
			attribute.Expr = &hclsyntax.LiteralValueExpr{Val: value, SrcRange: attribute.Expr.Range()}
		}
	}
	for _, block := range body.Blocks {
		if diags := b.settle(block.Body); diags != nil {
			return diags
		}
	}
	return nil
}

func checkTokens(filename string, src []byte) hcl.Diagnostics {
	tokens, _ := hclsyntax.LexConfig(src, filename, hcl.InitialPos) // the parser reports these
	depth, signs, operators, text, joining := 0, 0, 0, 0, 0
	for i, token := range tokens {
		if token.Type != hclsyntax.TokenQuotedLit && token.Type != hclsyntax.TokenStringLit {
			text = 0
		} else if text, joining = text+len(token.Bytes), joining+text; joining > maxJoining {
			return refusal(token.Range, errJoining)
		}
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen,
			hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
			depth++
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			depth = max(0, depth-1)
		case hclsyntax.TokenBang, hclsyntax.TokenMinus:
			signs++
		case hclsyntax.TokenNumberLit:
			if err := checkNumberText(string(token.Bytes)); err != nil {
				return refusal(token.Range, err)
			}
			signs = 0
		default:
			signs = 0
		}
		if depth+signs > maxNesting {
			return refusal(token.Range, errTooDeep)
		}
		if i > 0 && isOperator(tokens[i-1].Type, token.Type) {
			if operators++; operators > maxOperators {
				return refusal(token.Range, fmt.Errorf("a file holds at most %d operators and template directives", maxOperators))
			}
		}
	}
	return nil
}

// isOperator tells the tokens that deepen an expression with no bracket left open.
func isOperator(before, token hclsyntax.TokenType) bool {
	switch token {
	case hclsyntax.TokenPlus, hclsyntax.TokenMinus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent,
		hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenBang, hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual,
		hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq, hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq,
		hclsyntax.TokenQuestion, hclsyntax.TokenTemplateControl:
		return true
	case hclsyntax.TokenOBrack, hclsyntax.TokenDot:
		return before == hclsyntax.TokenCBrack
	}
	return false
}

// scanJSON adds up how deep each value lies, which is what decoding costs, or says where it stopped.
func scanJSON(src []byte) (steps, offset int, err error) {
	decoder := json.NewDecoder(bytes.NewReader(src))
	decoder.UseNumber()
	for depth := 0; err == nil; steps += max(1, depth) {
		var token json.Token
		if token, err = decoder.Token(); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return steps, 0, nil // the parser reports an early end
		}
		switch token {
		case json.Delim('['), json.Delim('{'):
			if depth++; depth > maxNesting {
				err = errTooDeep
			}
		case json.Delim(']'), json.Delim('}'):
			depth--
		}
		if number, ok := token.(json.Number); ok {
			err = checkNumberText(string(number))
		}
	}
	return steps, int(decoder.InputOffset()), err
}
