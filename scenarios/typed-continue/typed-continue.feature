@for:resume @IN-35 @long @each-host
Feature: A typed continue
  The plugin has given up, and the user types the word that it sends. It knows its own messages by their text.

  Scenario: The user's continue gives the plugin a new start
    Given the plugin has used up its resumes
    When the web user types what the plugin last sent, and the turn fails
    Then the plugin resumes it
