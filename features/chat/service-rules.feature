@for:chat @one-host
Feature: Each service's own rules
  Streams end, reply windows close and quotas run out. The reply must still arrive, by another way if need be.

  @IN-21 @channel:telegram @channel:discord @channel:weixin @channel:wecom @channel:qq
  Scenario Outline: A rate limit between the parts of a long reply repeats none of them
    Given the agent will say 15000 characters in Chinese
    And send number <part> will be rate-limited
    When Ann sends a request
    Then Ann sees the whole reply, once
    And the bot has needed at least <part> sends

    Examples:
      | part |
      | 2    |
      | 3    |

  @IN-13 @long @channel:wecom
  Scenario: A reply outlasts a stream that is refused after six idle minutes
    Given the channel has the variant "idle-stream-expiry"
    And the agent will ask "Which branch?" with the options "main" and "develop"
    And the agent will say something
    And Ann sends a request
    And Ann sees the question with all its options
    When 7 minutes pass
    And Ann chooses "develop"
    Then Ann sees the whole reply, once

  @IN-13 @long @channel:wecom
  Scenario: A reply outlasts a stream that ends without a word
    Given the channel has the variant "idle-stream-expiry"
    And the channel has the variant "silent-stream-expiry"
    And the agent will ask "Which branch?" with the options "main" and "develop"
    And the agent will say something
    And Ann sends a request
    And Ann sees the question with all its options
    When 7 minutes pass
    And Ann chooses "develop"
    Then Ann sees the whole reply, once

  @IN-14 @long @channel:feishu
  Scenario: A reply that streams for eleven minutes outlasts its card
    Given the agent will take 11 minutes to say "All 214 tests pass, and the release notes are ready for review."
    When Ann sends a request
    Then Ann sees the whole reply, once

  @IN-15 @long @channel:qq
  Scenario: A group's reply arrives after the window for replies has closed
    Given Ann and Bo are in a group
    And the agent will work for 6 minutes
    And the agent will say something
    When Ann sends a request
    Then Ann sees the whole reply, once

  @IN-16 @channel:weixin
  Scenario: A turn of many steps keeps room for its final reply
    Given the agent will take 12 steps, and say something in each
    When Ann sends a request
    Then Ann's turn completes

  @channel:weixin
  Scenario: A reply that is refused for a dead token is not taken for delivered
    Given the agent will work for 5 seconds
    And the agent will say something
    And Ann sends a request
    And Ann's turn has started
    When the bot's token expires
    Then the plugin notices that its reply was refused

  @long @channel:dingtalk
  Scenario: A reply arrives when cards are refused and the webhook has expired
    Given the channel has the variant "cards-refused"
    And the agent will work for 91 minutes
    And the agent will say something
    When Ann sends a request
    Then Ann sees the whole reply, once

  @IN-19 @channel:feishu
  Scenario: A message whose acknowledgement is lost starts one turn
    Given the channel has the variant "acks-lost"
    And the agent will say something
    When Ann sends a request
    And 30 seconds pass
    Then Ann sees the whole reply, once
    And the agent has run 1 turn

  @IN-20 @long @channel:feishu
  Scenario: A message that comes again hours after a restart starts no turn
    Given the channel has the variant "acks-lost-for-hours"
    And Ann has talked to the agent before
    When the host restarts
    And 7.5 hours pass
    Then the agent has run 1 turn

  @IN-23 @channel:whatsapp
  Scenario: In the account's chat with itself the bot does not answer its own reply
    Given the channel has the variant "self-chat"
    And the agent will say 9000 characters in Chinese
    When Ann sends a request
    Then Ann sees the whole reply, once
    And the agent has run 1 turn
