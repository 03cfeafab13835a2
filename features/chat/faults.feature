@for:chat @one-host
Feature: Faults
  Services refuse, stall and repeat. A reply still arrives once, and a message still starts one turn.

  Background:
    Given the agent will say something

  @IN-18 @IN-21
  Scenario Outline: The reply survives trouble with the final send
    Given the final send will be <mishap>
    When Ann sends a request
    Then Ann sees the whole reply, once

    Examples:
      | mishap       |
      | refused      |
      | rate-limited |
      | delayed      |

  @IN-18
  Scenario: A refused reply is not taken for delivered
    Given the final send will be refused
    When Ann sends a request
    Then the plugin notices that its reply was refused

  @channel:feishu @channel:dingtalk @channel:qq
  Scenario: A token that expires early is renewed
    Given Ann has talked to the agent before
    And the bot's token expires
    When Ann sends a request
    Then Ann sees the whole reply, once

  @long @each-channel
  Scenario: A final send that is never answered is repeated once at most
    Given the final send will be applied but unanswered
    When Ann sends a request
    And 2 minutes pass
    Then Ann sees the whole reply, once

  Scenario: After a reply is dropped the chat still works
    Given the final send will be acknowledged and dropped
    And Ann sends a request
    And Ann's turn completes
    And 5 seconds pass
    And the agent will say something
    When Ann sends a request
    Then Ann sees the whole reply, once

  @IN-19
  Scenario: A message that is delivered twice starts one turn
    Given the next message will be delivered twice
    When Ann sends a request
    Then Ann sees the whole reply, once
    And the agent has run 1 turn

  @IN-27 @long @each-channel
  Scenario: The bot comes back after its connections are reset
    Given the bot's connections are reset
    And 3 minutes pass
    When Ann sends a request
    Then Ann sees the whole reply, once

  @IN-27 @long @each-channel
  Scenario: The bot comes back after the service could not be reached
    Given the service cannot be reached for 2 minutes
    And 3 minutes pass
    When Ann sends a request
    Then Ann sees the whole reply, once

  @long @each-channel
  Scenario: The bot comes back after its connections go silent
    Given the bot's connections go silent
    And 10 minutes pass
    When Ann sends a request
    Then Ann sees the whole reply, once

  @IN-24
  Scenario: A reloaded plugin answers once
    Given Ann has talked to the agent before
    And the plugin is reloaded
    And 30 seconds pass
    When Ann sends a request
    Then Ann sees the whole reply, once
    And the agent has run 2 turns

  @IN-20
  Scenario: After a restart the bot answers and does nothing again
    Given Ann has talked to the agent before
    And the host restarts
    And 30 seconds pass
    When Ann sends a request
    Then Ann sees the reply to each request, once
    And the agent has run 2 turns

  @IN-27 @long @each-channel
  Scenario: A turn outlives the connection over which it was asked for
    Given the agent will work for 90 seconds
    And the agent will say something
    And Ann sends a request
    And Ann's turn has started
    When the bot's connections are reset
    Then Ann's turn completes
