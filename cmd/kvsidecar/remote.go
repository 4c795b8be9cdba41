package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"kvsidecar/cmd/kvsidecar/settings"
)

const maxAnswerBytes = 1 << 20

// remote is the running server, as the subcommands that call its HTTP port see
// it. They find it through the settings that it was started with.
type remote struct {
	Config       string        `placeholder:"FILE" help:"The server's settings file. Default: /etc/kvsidecar/kvsidecar.env, if it exists. The server's variables are read too."`
	HTTPAddress  string        `name:"http-address" placeholder:"HOST:PORT" help:"The server's HTTP address, if the settings do not give it."`
	PasswordFile string        `placeholder:"FILE" help:"The server's password file, if the settings do not give it."`
	ClientCert   string        `placeholder:"FILE" and:"client" help:"A PEM certificate, for a server that demands one. Default: the server's own."`
	ClientKey    string        `placeholder:"FILE" and:"client" help:"That certificate's PEM key."`
	Timeout      time.Duration `default:"30s" help:"How long to wait for the answer."`
}

func (r *remote) settings(p process) (settings.Settings, error) {
	sources := settings.Sources{File: r.Config, Getenv: p.getenv, Flags: map[string]string{}}
	if _, err := os.Stat(settings.PackagedFile); err == nil {
		sources.File = cmp.Or(r.Config, settings.PackagedFile)
	}
	for name, text := range map[string]string{"http-address": r.HTTPAddress, "password-file": r.PasswordFile} {
		if text != "" {
			sources.Flags[name] = text
		}
	}
	s, err := sources.Load()
	if err == nil && s.HTTPAddress == "" {
		err = settings.Errorf("the settings turn the HTTP port off; give its address with --http-address")
	}
	return s, err
}

// call returns the body of a successful answer. Only the routes under /v1 need
// the password, so the others work for a user who may not read it.
func (r *remote) call(ctx context.Context, p process, method, route string) ([]byte, error) {
	s, err := r.settings(p)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{DisableKeepAlives: true}
	target := url.URL{Scheme: "http", Host: string(s.HTTPAddress), Path: route}
	if s.TLSEverywhere() {
		target.Scheme = "https"
		if transport.TLSClientConfig, err = r.tlsConfig(&s); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, target.String(), nil)
	if err != nil {
		return nil, err
	}
	// In protected mode the server trusts no other name.
	request.Host = "localhost"
	if strings.HasPrefix(route, "/v1/") && s.PasswordFile != "" {
		password, err := s.Password()
		if err != nil {
			return nil, err
		}
		request.Header.Set("Authorization", "Bearer "+password)
	}

	response, err := (&http.Client{Transport: transport, Timeout: r.Timeout}).Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w; check that the server runs, and --http-address", err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err == nil && response.StatusCode != http.StatusOK {
		err = refusal(response.Status, body)
	}
	return body, err
}

func (r *remote) decode(ctx context.Context, p process, method, route string, answer any) error {
	body, err := r.call(ctx, p, method, route)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, answer); err != nil {
		return fmt.Errorf("the answer is not kvsidecar's (%w); check --http-address", err)
	}
	return nil
}

func refusal(status string, body []byte) error {
	var answer struct {
		Reason string
		Error  struct{ Message string }
	}
	_ = json.Unmarshal(body, &answer) // The status alone is still an answer.
	return fmt.Errorf("the server answered %s: %s", status, cmp.Or(answer.Reason, answer.Error.Message, "no reason given"))
}

// tlsConfig trusts exactly the certificate that the settings give the server,
// which need not name the loopback address or lead to a known authority.
func (r *remote) tlsConfig(s *settings.Settings) (*tls.Config, error) {
	chain, err := os.ReadFile(s.TLSCert)
	if err != nil {
		return nil, settings.Errorf("read the server's certificate: %w", err)
	}
	config := &tls.Config{
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			for block, rest := pem.Decode(chain); block != nil; block, rest = pem.Decode(rest) {
				if bytes.Equal(block.Bytes, state.PeerCertificates[0].Raw) {
					return nil
				}
			}
			return errors.New("the server's certificate is not the one in " + s.TLSCert)
		},
	}
	if s.TLSCA != "" {
		pair, err := tls.LoadX509KeyPair(cmp.Or(r.ClientCert, s.TLSCert), cmp.Or(r.ClientKey, s.TLSKey))
		if err != nil {
			return nil, settings.Errorf("load a client certificate: %w; name one with --client-cert and --client-key", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
