@IN-01 @IM-36 @IM-37 @one-channel
Feature: dsh-im's Issue 70
  dsh-im 4.9.0 told its own turns by session.events, which DSH removed in 0.1.2-alpha.4. Its tests went on passing,
  because their hand-made sessions still had that member.

  Scenario: A question reaches the chat that asked
    Given the agent will ask "部署到哪个环境？" with the options "staging" and "production"
    And the agent will say something in Chinese
    When Ann sends a request
    Then Ann sees the question with all its options
    When Ann chooses "staging"
    Then Ann sees the whole reply, once

  Scenario: An approval reaches the chat that asked
    Given the agent will need approval to run "npm publish"
    And the agent will say something in Chinese
    When Ann sends a request
    Then Ann sees the approval with its command
    When Ann approves
    Then Ann sees the whole reply, once
