// Makes each call with Resend's SDK, and prints what it saw. test_sdks.py judges that.
package main

import (
	"context"
	"encoding/json"
	"os"

	"github.com/resend/resend-go/v3"
)

type emails = []*resend.SendEmailRequest

func succeeds[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func fails[T any](_ T, err error) string {
	return err.Error()
}

func main() {
	ctx, client := context.Background(), resend.NewClient(os.Getenv("RESEND_API_KEY"))
	plain := resend.SendEmailRequest{
		From: "Acme <hello@acme.example>", To: []string{os.Getenv("TO")},
		Subject: "Hi", Html: "<p>A &amp; B</p>",
	}
	receipt, later, misaddressed, untitled, unverified := plain, plain, plain, plain, plain
	receipt.Cc, receipt.Bcc = []string{"cc@mail.example"}, []string{"bcc@mail.example"}
	receipt.ReplyTo = "help@acme.example"
	receipt.Headers = map[string]string{"X-Order": "7"}
	receipt.Tags = []resend.Tag{{Name: "category", Value: "receipt"}}
	receipt.Attachments = []*resend.Attachment{{Filename: "receipt.pdf", Content: []byte("%PDF")}}
	later.ScheduledAt = "in 1 hour"
	misaddressed.To, untitled.Subject, unverified.From = []string{"nobody"}, "", "a@pending.example"
	batch := emails{&plain, &misaddressed, &plain}
	once := &resend.SendEmailOptions{IdempotencyKey: os.Getenv("TO")}
	permissive := &resend.BatchSendEmailOptions{BatchValidation: resend.BatchValidationPermissive}

	id := succeeds(client.Emails.SendWithOptions(ctx, &receipt, once)).Id
	laterID := succeeds(client.Emails.Send(&later)).Id
	succeeds(client.Emails.Update(&resend.UpdateEmailRequest{Id: laterID, ScheduledAt: "in 2 days"}))
	scheduled := succeeds(client.Emails.Get(laterID))
	succeeds(client.Emails.Cancel(laterID))

	os.Stdout.Write(succeeds(json.Marshal(map[string]any{
		"sent":       id,
		"repeated":   succeeds(client.Emails.SendWithOptions(ctx, &receipt, once)).Id,
		"got":        succeeds(client.Emails.Get(id)),
		"strict":     succeeds(client.Batch.Send(emails{&plain, &plain})).Data,
		"permissive": succeeds(client.Batch.SendWithOptions(ctx, batch, permissive)),
		"scheduled":  scheduled,
		"canceled":   succeeds(client.Emails.Get(laterID)),
		"errors": []string{
			fails(client.Batch.Send(batch)),
			fails(client.Emails.Send(&untitled)),
			fails(client.Emails.SendWithOptions(ctx, &plain, once)),
			fails(client.Emails.Send(&unverified)),
			fails(resend.NewClient("re_wrong").Emails.Send(&plain)),
			fails(client.Domains.List()),
		},
	})))
}
