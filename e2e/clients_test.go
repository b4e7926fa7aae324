//go:build unix

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"example.com/tiergate/internal/api"
	"example.com/tiergate/internal/sim"
)

const question = "How many tests are in the parser package?"

// countTests is the clients' one tool.
func countTests(name, arguments string) string { return name + arguments + " = 41" }

func toolProperties() map[string]any {
	return map[string]any{"package": map[string]any{"type": "string"}}
}

func toolSchema() map[string]any {
	return map[string]any{"type": "object", "properties": toolProperties()}
}

// An sdkClient is how an official SDK is set up, and whether it streams.
type sdkClient struct {
	url, key, repo, model string
	stream                bool
}

func TestOfficialClientsHoldToolConversations(t *testing.T) {
	t.Parallel()
	s := newSite(t, sim.Options{Script: func(r *sim.Request) sim.Reply {
		if results := r.ToolResults(); len(results) > 0 {
			return sim.Reply{Text: "The tool said: " + results[0]}
		}
		return sim.Reply{Text: "Let me count.", ToolCalls: []sim.ToolCall{{Name: r.Tools[0].Name, Arguments: `{"package":"parser"}`}}}
	}})
	gateway := s.start()
	for name, converse := range map[string]func(sdkClient, context.Context) (string, error){
		"chat": sdkClient.chat, "responses": sdkClient.responses, "messages": sdkClient.messages,
	} {
		for _, stream := range []bool{false, true} {
			for repo, model := range map[string]string{openRepo: contributor, privateRepo: standard} {
				user := fmt.Sprintf("%s-%v-%s", name, stream, model)
				client := sdkClient{gateway.url, gateway.newKey(user).Secret, repo, "auto", stream}
				s.provider.Reset()
				answer, err := converse(client, t.Context())
				must(t, err)
				expect(t, user, answer, `The tool said: count_tests{"package":"parser"} = 41`)
				checkTwoTurns(gateway, user, model, stream)
			}
		}

		_, err := converse(sdkClient{gateway.url, siteAdminKey, privateRepo, contributor, true}, t.Context())
		expect(t, name+": the SDK's reading of a refusal", refusalStatus(err), http.StatusForbidden)
	}
}

func checkTwoTurns(gateway *replica, user, model string, stream bool) {
	t := gateway.site.t
	t.Helper()
	rows, err := gateway.ledger(api.Filter{User: user})
	must(t, err)
	slices.Reverse(rows)
	received := gateway.site.provider.Received()
	if len(rows) != 2 || len(received) != 2 {
		t.Fatalf("%s: %d rows and %d requests, want 2 of each", user, len(rows), len(received))
	}
	for i, row := range rows {
		expect(t, user+": model", received[i].Model, model)
		expect(t, user+": streamed", received[i].Stream, stream)
		expect(t, user+": booked model", row.Model, model)
		expect(t, user+": cost", int64(row.Cost), received[i].Cost)
	}
}

func refusalStatus(err error) int {
	if refusal, ok := errors.AsType[*openai.Error](err); ok {
		return refusal.StatusCode
	}
	if refusal, ok := errors.AsType[*anthropic.Error](err); ok {
		return refusal.StatusCode
	}
	return 0
}

func (c sdkClient) openAIOptions() []option.RequestOption {
	return []option.RequestOption{
		option.WithBaseURL(c.url + "/v1/"), option.WithAPIKey(c.key), option.WithMaxRetries(0),
		option.WithHeader("X-Tiergate-Repo", c.repo),
	}
}

func (c sdkClient) chat(ctx context.Context) (string, error) {
	service := openai.NewChatCompletionService(c.openAIOptions()...)
	params := openai.ChatCompletionNewParams{
		Model:    c.model,
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(question)},
		Tools: []openai.ChatCompletionToolUnionParam{
			openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "count_tests", Parameters: toolSchema()}),
		},
	}
	turn := func() (*openai.ChatCompletion, error) {
		if !c.stream {
			return service.New(ctx, params)
		}
		stream := service.NewStreaming(ctx, params)
		defer stream.Close()
		var whole openai.ChatCompletionAccumulator
		for stream.Next() {
			whole.AddChunk(stream.Current())
		}
		return &whole.ChatCompletion, stream.Err()
	}
	first, err := turn()
	if err != nil {
		return "", err
	}
	params.Messages = append(params.Messages, first.Choices[0].Message.ToParam())
	for _, use := range first.Choices[0].Message.ToolCalls {
		params.Messages = append(params.Messages, openai.ToolMessage(countTests(use.Function.Name, use.Function.Arguments), use.ID))
	}
	second, err := turn()
	if err != nil {
		return "", err
	}
	return second.Choices[0].Message.Content, nil
}

// responses continues through previous_response_id, which the gateway must know to be this user's, and open or not.
func (c sdkClient) responses(ctx context.Context) (string, error) {
	service := responses.NewResponseService(c.openAIOptions()...)
	params := responses.ResponseNewParams{
		Model: c.model,
		Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(question)},
		Tools: []responses.ToolUnionParam{responses.ToolParamOfFunction("count_tests", toolSchema(), false)},
	}
	turn := func() (*responses.Response, error) {
		if !c.stream {
			return service.New(ctx, params)
		}
		stream := service.NewStreaming(ctx, params)
		defer stream.Close()
		var whole responses.Response
		for stream.Next() {
			if event := stream.Current(); event.Type == "response.completed" {
				whole = event.Response
			}
		}
		return &whole, stream.Err()
	}
	first, err := turn()
	if err != nil {
		return "", err
	}
	params.PreviousResponseID, params.Input = openai.String(first.ID), responses.ResponseNewParamsInputUnion{}
	for _, item := range first.Output {
		if item.Type == "function_call" {
			use := item.AsFunctionCall()
			result := responses.ResponseInputItemParamOfFunctionCallOutput(countTests(use.Name, use.Arguments))
			result.OfFunctionCallOutput.CallID = openai.String(use.CallID)
			params.Input.OfInputItemList = append(params.Input.OfInputItemList, result)
		}
	}
	second, err := turn()
	if err != nil {
		return "", err
	}
	return second.OutputText(), nil
}

// messages replays encrypted reasoning, which may go to Contributor only in a conversation that the gateway knows.
func (c sdkClient) messages(ctx context.Context) (string, error) {
	client := anthropic.NewClient(anthropicoption.WithoutEnvironmentDefaults(),
		anthropicoption.WithBaseURL(c.url), anthropicoption.WithAPIKey(c.key), anthropicoption.WithMaxRetries(0),
		anthropicoption.WithHeader("X-Tiergate-Repo", c.repo), anthropicoption.WithHeader("X-Tiergate-Conversation", "counting"))
	params := anthropic.MessageNewParams{
		Model: c.model, MaxTokens: 1000,
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(question))},
		Tools: []anthropic.ToolUnionParam{{OfTool: &anthropic.ToolParam{
			Name: "count_tests", InputSchema: anthropic.ToolInputSchemaParam{Properties: toolProperties()},
		}}},
	}
	turn := func() (*anthropic.Message, error) {
		if !c.stream {
			return client.Messages.New(ctx, params)
		}
		stream := client.Messages.NewStreaming(ctx, params)
		defer stream.Close()
		var whole anthropic.Message
		for stream.Next() {
			if err := whole.Accumulate(stream.Current()); err != nil {
				return nil, err
			}
		}
		return &whole, stream.Err()
	}
	first, err := turn()
	if err != nil {
		return "", err
	}
	params.Messages = append(params.Messages, first.ToParam())
	for _, block := range first.Content {
		if block.Type == "tool_use" {
			result := anthropic.NewToolResultBlock(block.ID, countTests(block.Name, string(block.Input)), false)
			params.Messages = append(params.Messages, anthropic.NewUserMessage(result))
		}
	}
	second, err := turn()
	if err != nil {
		return "", err
	}
	return second.Content[len(second.Content)-1].Text, nil
}
